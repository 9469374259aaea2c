"""What is asked: fields, and the forms that users write them in."""

from pcd.schema.structured import SchemaLike, StructuredSchema, as_schema

__all__ = ["SchemaLike", "StructuredSchema", "as_schema"]

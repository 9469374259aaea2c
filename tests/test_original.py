from pcd import run_parallel_generation


def test_the_original_call_reports_counted_passes_and_json_booleans(tiny_engine):
    schema = {"urgent": {"type": "boolean"}, "team": {"type": "enum", "choices": ["a", "b"]}}
    result = run_parallel_generation("The server is down.", schema, engine=tiny_engine)
    assert result["sequential_forward_passes"] == 1
    assert result["elapsed_ms"] > 0
    assert isinstance(result["parsed_json"]["urgent"]["value"], bool)
    assert 0.5 <= result["parsed_json"]["team"]["prob"] <= 1

SCHEMA = {
    "late": {"type": "boolean", "description": "Is the order late?"},
    "way": {"type": "enum", "choices": ["north east", "south east", "south west"]},
}


def segments_under(segments):
    return [found for segment in segments for found in (segment, *segments_under(segment.children))]


def test_an_explanation_foretells_the_tokens_of_the_decision_and_what_is_cached(tiny_engine):
    def explained():
        (shown,) = tiny_engine.explain("It is late.", SCHEMA, namespace="explained").queries
        return shown

    before = explained()
    assert before.cached == 0
    assert "It is late." in before.prompt
    stats = tiny_engine.decide("It is late.", SCHEMA, namespace="explained").stats
    tree = sum(segment.tokens for segment in segments_under(before.segments))
    assert stats.tokens_computed == len(before.query.prefix) + tree
    assert explained().cached == len(before.query.prefix)


def test_an_explanation_shows_where_choices_part_and_what_a_field_costs_alone(tiny_engine):
    explanation = tiny_engine.explain("It is late.", SCHEMA)
    forks = [set(segment.choices) for segment in segments_under(explanation.queries[0].segments)]
    assert {" north", " south"} in forks
    assert {" east", " west"} in forks
    tiny_engine.decide("It is late.", SCHEMA)
    for cost in explanation.costs:
        alone = tiny_engine.decide("It is late.", {cost.name: SCHEMA[cost.name]})
        assert cost.tree == alone.stats.tokens_computed

SCHEMA = {
    "late": {"type": "boolean", "description": "Is the order late?"},
    "way": {"type": "enum", "choices": ["north east", "south east", "south west"]},
}


def twigs_under(twigs):
    return [found for twig in twigs for found in (twig, *twigs_under(twig.children))]


def test_an_explanation_foretells_the_tokens_of_the_decision_and_what_is_cached(tiny_engine):
    def explained():
        (shown,) = tiny_engine.explain("It is late.", SCHEMA, namespace="explained").trees
        return shown

    before = explained()
    assert before.cached == 0
    assert "It is late." in before.prompt
    stats = tiny_engine.decide("It is late.", SCHEMA, namespace="explained").stats
    crown = sum(twig.tokens for twig in twigs_under(before.twigs))
    assert stats.tokens_computed == len(before.tree.stem) + crown
    assert explained().cached == len(before.tree.stem)


def test_an_explanation_shows_where_choices_part_and_what_a_field_costs_alone(tiny_engine):
    explanation = tiny_engine.explain("It is late.", SCHEMA)
    forks = [set(twig.choices) for twig in twigs_under(explanation.trees[0].twigs)]
    assert {" north", " south"} in forks
    assert {" east", " west"} in forks
    tiny_engine.decide("It is late.", SCHEMA)
    for cost in explanation.costs:
        alone = tiny_engine.decide("It is late.", {cost.name: SCHEMA[cost.name]})
        assert cost.crown == alone.stats.tokens_computed

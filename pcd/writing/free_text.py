"""Plain token-by-token generation, as a point of comparison."""

from collections.abc import Callable
from functools import partial

import attrs

from pcd.decision import Stats
from pcd.job import Job
from pcd.prompt import Prompt
from pcd.runtime import Task
from pcd.tree import CrownBuilder, Tree


@attrs.frozen
class Generation:
    text: str
    truncated: bool
    stats: Stats


def generate(prompt: Prompt, task: Task, max_tokens: int) -> Job[Callable[[Stats], Generation]]:
    """The greedy reply to one message, at one pass a token."""
    tokenizer = prompt.tokenizer
    before, after = tokenizer.chat("You are a helpful assistant.", ())
    tokens = list(before + task.tokens + after)
    start, truncated = len(tokens), True
    for _ in range(min(max_tokens, max(1, prompt.window - start))):
        builder = CrownBuilder()
        builder.ask_vocabulary(node := builder.add(tokens[-1:]))
        (reading,) = yield [Tree(tuple(tokens[:-1]), builder.build())]
        reading.keep(node)
        if (token := int(reading.vocabulary[0].argmax())) in tokenizer.control:
            truncated = False
            break
        tokens.append(token)
        task.tally.tokens_written += 1
    return partial(Generation, tokenizer.decode(tokens[start:]), truncated)

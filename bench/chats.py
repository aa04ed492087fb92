"""Ordinary questions to a chat model."""

import itertools
import random
from collections.abc import Iterator
from typing import Any

FORMS = [
    "What should a beginner know about {}?",
    "Explain {} to a child.",
    "Write a short story that involves {}.",
    "Give me three surprising facts about {}.",
    "Draft an email that invites my team to a talk on {}.",
    "How has our understanding of {} changed over time?",
    "Write a poem about {}.",
    "Which mistakes do people make when they talk about {}?",
]
TOPICS = """
    volcanoes chess sourdough inflation jazz galaxies marathons aqueducts vaccines beekeeping programming glaciers opera
    mortgages corals photography sleep railways democracy coffee sailing recycling earthquakes calligraphy encryption
    gardening whales bridges meditation printing
"""


def chats(tokenizer: Any) -> Iterator[str]:
    """Rendered prompts, each of them once, in a fixed order."""
    pairs = list(itertools.product(FORMS, TOPICS.split()))
    for form, topic in random.Random(1).sample(pairs, len(pairs)):
        messages = [{"role": "user", "content": form.format(topic)}]
        yield tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True)

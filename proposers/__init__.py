"""Proposers say what a field may answer, and how to ask for it."""

from pcd.proposers.base import Candidate, FieldProposer, Proposal
from pcd.proposers.blend import BlendProposer
from pcd.proposers.boolean import BooleanProposer
from pcd.proposers.enum import EnumProposer
from pcd.proposers.score import ScoreProposer
from pcd.proposers.shortlist import ShortlistProposer
from pcd.proposers.trie import TrieProposer

__all__ = [
    "BlendProposer",
    "BooleanProposer",
    "Candidate",
    "EnumProposer",
    "FieldProposer",
    "Proposal",
    "ScoreProposer",
    "ShortlistProposer",
    "TrieProposer",
]

"""A stand-in for the OpenAI and Anthropic APIs on loopback. It enforces the rules that they document."""

from tests.loopback.routes import Handler
from tests.loopback.rules import KEY, THINKING_TOKENS, Drop, Refusal, Said, demand
from tests.loopback.server import Server

__all__ = ["KEY", "THINKING_TOKENS", "Drop", "Handler", "Refusal", "Said", "Server", "demand"]

"""Agents that never wait: in an order that is worked out ahead, or running free on a rank each."""

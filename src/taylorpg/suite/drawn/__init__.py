"""Tasks that are drawn at random, each from its number, and whose optimum is computed."""

from taylorpg.suite.drawn.drawing import Draw, draw, make_drawn

__all__ = ["Draw", "draw", "make_drawn"]

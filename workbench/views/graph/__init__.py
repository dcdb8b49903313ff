"""The graph view.

`written`, `executed` and `changes` make a diagram of boxes; `blocks` gathers those into a tree that folds; `nesting`
and `layout` place what is unfolded; `drawing` makes the scene. `view` holds what the user has chosen. `passing`
finds what goes into the bodies of branches and loops, and `turns` how often they ran.
"""

"""Equations on continuous states or actions, bounded through their post-decision values.

    c(x, u, w) + β·v(f(x, u, w))  =  c₀(x, u) + [c₁(m, w) + β·v(g(m, w))],   with m = m(x, u)

The bracketed part does not know x or u. So its expectation is bounded once over a grid of m, a
`stage` for each independent noise, and each of a cell's `choices` reads it over its box of m.
"""

"""All that a bound rests on. It imports nothing else of ours, and an auditor need read no more.

The argument has three steps, and `verify` runs them in this order.

1. `models.build` turns the problem, its data and a recipe into an `Abstraction`: cells, actions
   and two functions with Qlo(v) ≤ c + β·E[v] ≤ Qhi(v). That holds for all v at once, on one event
   of probability at least 1 − α. All the statistics are in this step.
2. `bounds.check` turns a witness, which is a policy and some vectors, into bounds that hold on
   that event. Any witness that it accepts gives true bounds, so the search is not trusted.
3. `verify` requires that the certificate claims no more than those bounds.

Each folder imports only those that follow it:

    verify, formats    the checklist; what each format of certificate means
    bounds             bracket, paired and the formulas, each with its witness
    models             finite models, equations and logs, each as an Abstraction
    noise              sets of laws for the noise of equations
    uncertainty        confidence intervals, and extreme expectations over sets of laws
    expressions        the users' formulas, enclosed over boxes
    space              cells, boxes of cells and distances
    documents          the problem, the recipe, the policy and the certificate
    criteria           how steps add up to a value
    rounding           why floats do not make a bound too small
    conventions        the numbers that a format fixes
    machine_code       compiled loops, cached under a digest of all that they were made from

A *cell* is a state or a box of states. A *pair* is a cell with an action, and its *row* is
cell · actions + action. A *couple* is two cells that are run side by side. Everything is in the
sign of costs, so rewards are negated.
"""

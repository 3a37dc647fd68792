"""The improvement I = J^b − J^π of the certified policy π on a baseline b. See docs/comparing.md.

Each module gives an interval that holds I in every cell. All rest on the certificate's own event,
since no confidence interval depends on a policy, so `check` takes their intersection.

    runs        each policy's own bracket, and sums along its runs
    paired      both policies under the same noise, on discrete states
    stepwise    the sum of what each single step of b costs more
    by_slopes   the difference of the two losses, from the slopes of the optimum
"""

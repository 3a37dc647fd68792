# A machine wears out, and every probability and cost is known.
name: starter maintenance model

criterion:
  type: discounted        # or `average`, `total`, `horizon` (with `steps`) or `probability`
  discount: 0.9

model:
  type: finite
  states: [new, worn, broken]
  actions: [run, repair]
  # Made-up rows, with the columns state, action, next_state, probability, and cost or reward.
  # A state and action that it does not list is unavailable.
  table:
    file: TABLE
  # terminal: [broken]                  # the states at which costs stop
  # uncertainty: {kernel_radius: 0.02}  # how far the true probabilities may be from these

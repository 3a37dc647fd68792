# A machine wears out. Nothing is known of how; only a log of what happened is given.
name: starter maintenance

criterion:
  type: discounted        # or `average`, `total`, `horizon` (with `steps`) or `probability`
  discount: 0.9
confidence: 0.95          # the probability that the certificate is right
# target_loss: 2          # the loss that you can accept; sample-size advice aims at it

model:
  type: transitions
  # A variable has `values` (numbers or names), or `min` and `max`.
  # Without `integer` it is continuous, and the model then needs `lipschitz`.
  state:
    - {name: wear, values: [new, worn, broken]}
  action:
    - {name: work, values: [run, repair]}
  constants:
    running: [0, 2, 10]   # by wear, in the order of its values
  # Or `reward`. If it is logged: {column: cost, min: 0, max: 14}
  cost: running[wear] + 4 * (work == 'repair')

  data:
    # Made-up rows. Put your own CSV, xlsx, Parquet or JSON Lines file here, with a column for
    # each state and action variable. Without `next_wear`, each row leads to the one below it.
    file: TABLE
    # episode: machine    # the column that tells several machines' rows apart

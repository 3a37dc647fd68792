# A shop orders stock each morning. The equations are known; demand is learned from the data.
name: starter inventory

criterion:
  type: discounted        # or `average`, `total`, `horizon` (with `steps`) or `probability`
  discount: 0.95
confidence: 0.95          # the probability that the certificate is right
# target_loss: 2          # the loss that you can accept; sample-size advice aims at it
# measures:               # what else to bound, and perhaps to limit
#   short: {of: demand > stock + order, at_most: 0.1}

model:
  type: dynamics
  # A variable has `values` (numbers or names), or `min` and `max`.
  # Without `integer` it is continuous, and such an action takes any value in its range.
  state:
    # Beyond its range a state can `saturate`, `stop` the run or, if it is an angle, `wrap`.
    - {name: stock, min: 0, max: 15, integer: true, outside: saturate}
  action:                 # leave it out for a plant with no input
    - {name: order, min: 0, max: 10, integer: true}
  # The range must hold all that can happen, not only what you have seen.
  noise:
    - {name: demand, min: 0, max: 12, integer: true}
  constants: {holding: 1, shortage: 4}
  allowed: stock + order <= 15
  next:                   # a state that is left out keeps its value
    stock: max(stock + order - demand, 0)
  # Or `reward`, to maximize.
  cost: holding * max(stock + order - demand, 0) + shortage * max(demand - stock - order, 0)

  data:
    # Made-up rows. Put your own CSV, xlsx, Parquet or JSON Lines file here,
    # with a column for each noise variable.
    file: TABLE
    # where: day > 365             # keep only some rows
    # derive: {demand: sold + lost}  # compute a column from others

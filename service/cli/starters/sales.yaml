# How much to order for the next @per, from a sales export. With a newer export in the old one's
# place, it orders for the @per after that.

# Each $name below is filled in from here, and anew for each product of a batch.
let:
  product: @product    # the one that `wmdp certify` takes
  when: {next: @time}    # the @per to order for
  coming: {next: @forecast}    # its forecast
  lowest: {min: "floor(min(@forecast, $coming))"}
  highest: {max: "floor(max(@forecast, $coming)) + 1"}
  largest: {max: "ceil(max(@sold, 1.5 * @forecast, 2 * $coming, 1))"}
  flat: {quantile: 0.75, of: @sold}    # the best flat order: shortage / (shortage + leftover)

name: $product
labels: {for: $when}
criterion: {type: horizon, steps: 1}    # one order; what is left over is thrown away
confidence: 0.95                        # the probability that the certificate is right
sample_advice: false                    # true estimates what more data would bring, and is slower

model:
  type: dynamics
  # Put your own costs here: of one unit too few, and of one too many.
  constants: {@shortage: 3, @leftover: 1}
  state:
    - {name: @forecast, min: $lowest, max: $highest}
  action:
    - {name: order, min: 0, max: $largest}    # add `integer: true` for whole units
  # Demand is the forecast times a ratio, whose law is learned from the data.
  noise:
@noise
  cost: max(@shortage * (@forecast * @ratio - order), @leftover * (order - @forecast * @ratio))

  data:
@data
@where
    derive:
@derive

start: [{@forecast: $coming}]
baseline: {rule: {order: $flat}}    # what you do today, to compare with; it may read `@forecast`
backtest: {last: 0.2}               # this share is held out, and both policies are replayed on it

# Besides the errors in its numbers, one category of each patient may be wrong. So categories are no refuge.
methods: [
  baseline, sawar, sawar_tuned, separation, cox, cox_categories, cox_split,
  additive, additive_separation, boosting, kaplan_meier,
]
eps: [0, 0.1, 0.5]
attacks: [random, strongest, certified]
faults: []
report: false
threat: {category_changes: 1}

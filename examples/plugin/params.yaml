datasets: [stagec, retinopathy]
methods: [cox, mine, my_defence, mine_defended]
seeds: 2
attacks: [fgsm, strongest, certified]
eps: [0, 0.1, 0.5]
metrics: [concordance, ibs]
training: {epochs: 40, learning_rate: 0.01}
per_method:
  mine: {model: "mylab:Residual", grid: {width: [4, 16]}}
  my_defence: {model: exponential, defence: "mylab:two_attacks"}
  mine_defended: {model: "mylab:Residual", defence: "mylab:two_attacks", options: {steps: 5}}

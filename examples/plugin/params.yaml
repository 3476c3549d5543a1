datasets: [stagec, retinopathy]
methods: [cox, mine, mine_sawar, my_loss, my_defence]
seeds: 5
attacks: [fgsm, strongest, certified]
eps: [0, 0.1, 0.5]
metrics: [concordance, ibs]
training: {epochs: 40, learning_rate: 0.01}
per_method:
  mine: {model: "mylab:Residual", grid: {width: [4, 16]}}
  mine_sawar: {model: "mylab:Residual", defence: sawar, options: {robust_weight: 0.5}}
  my_loss: {model: "mylab:Residual", defence: sawar, options: {loss: "mylab:TwoPhases", robust_weight: 0.5}}
  my_defence: {model: exponential, defence: "mylab:two_attacks", options: {steps: 5}}

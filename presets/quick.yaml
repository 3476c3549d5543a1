# Two small datasets and every method: a check that everything runs, not a result.
datasets: [stagec, retinopathy]
seeds: 2

# Slurm, with GPU nodes for the jobs that gain. The account and the partitions are in profiles/cluster.yaml.
executor: slurm
jobs: 100
retries: 2 # each with twice the memory and time
latency-wait: 60 # seconds for a node's files to show on the login node
# Unlike sacct, squeue needs no accounting database.
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 10
slurm-logdir: logs/slurm
slurm-delete-logfiles-older-than: 0 # never: the plugin would delete a user's logs too
# Otherwise the command passes through a second shell, which expands any $ in a folder's name.
slurm-pass-command-as-script: true
# A dataset's short jobs share one Slurm job. If one of them fails, the others' results stay.
keep-incomplete: true
set-resource-scopes: [turn=local]
resources:
  turn: 1 # jobs at once within one Slurm job
  login_jobs: 2 # small jobs at once on the machine that submits
  gpu: 8 # held at once, one per job

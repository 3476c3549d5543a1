# Your Slurm cluster, for the profiles slurm-cpu and slurm-gpu. No result depends on this file.
account: null # null: your default account. Put a number in quotes.
qos: null
cpu_partition: null # null: the cluster's default partition
gpu_partition: gpu
# No job asks for more, however often it is retried. Keep these within your partitions' limits.
max_memory_mb: 64000
max_minutes: 1440

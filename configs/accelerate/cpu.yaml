# One process on a CPU. For several, see docs/running.md: accelerate's --cpu starts only one.
compute_environment: LOCAL_MACHINE
distributed_type: "NO"
use_cpu: true
num_processes: 1
num_machines: 1
mixed_precision: "no"

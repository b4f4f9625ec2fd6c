# One GPU. Precision is set by model.dtype, so there is no autocast.
compute_environment: LOCAL_MACHINE
distributed_type: "NO"
use_cpu: false
num_processes: 1
num_machines: 1
mixed_precision: "no"

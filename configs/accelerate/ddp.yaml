# A copy of the model on each GPU; only the adapter's gradients travel.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
use_cpu: false
num_processes: 8
num_machines: 1
rdzv_backend: static
mixed_precision: "no"

# Shards the model while it trains. Sampling still needs a whole copy on each GPU.
compute_environment: LOCAL_MACHINE
distributed_type: FSDP
use_cpu: false
num_processes: 8
num_machines: 1
rdzv_backend: static
mixed_precision: "no"
fsdp_config:
  fsdp_version: 2
  fsdp_auto_wrap_policy: TRANSFORMER_BASED_WRAP
  fsdp_reshard_after_forward: true
  fsdp_state_dict_type: FULL_STATE_DICT
  fsdp_cpu_ram_efficient_loading: false

// All that the C++ knows of PyTorch's private names, and of those of the packages around it. None of them is a
// promised interface, so check this file against each new release.
#pragma once

#include <array>
#include <string_view>

namespace stepwatch::torch_names {

template <typename... Text>
consteval auto list(Text... texts) {
  return std::array{std::string_view{texts}...};
}

// In its libraries and objects.

inline constexpr const char* core_library = "libc10.so";
inline constexpr const char* grad_mode_symbol = "_ZN3c108GradMode10is_enabledEv";
/// Of a tensor: the address of its `TensorImpl`.
inline constexpr const char* implementation_attribute = "_cdata";

// In Python's stacks.

/// Packages that drive the loop or carry out what the job asks of them.
inline constexpr auto framework_packages =
    list("lightning", "pytorch_lightning", "lightning_fabric", "lightning_utilities", "transformers", "accelerate",
         "deepspeed", "megatron", "trl", "keras", "torchdata", "torchpack", "numpy");
/// Their modules hold no model of their own.
inline constexpr auto wrapper_packages =
    list("lightning", "pytorch_lightning", "lightning_fabric", "accelerate", "deepspeed", "torchmetrics");
inline constexpr auto generated_files = list("/torchinductor_", "<eval_with_key>");
/// They hold operations on arrays, as PyTorch does, so the lines that call them say more.
inline constexpr auto array_folders = list("-packages/jax/", "/keras/src/ops/", "/keras/src/backend/common/",
                                           "/keras/src/backend/jax/ops/", "/keras/src/backend/torch/ops/");
inline constexpr std::string_view trainer_file = "/trainer.py";
inline constexpr std::string_view lightning_trainer_file = "/trainer/trainer.py";
inline constexpr std::string_view transformers_trainer_file = "/transformers/trainer.py";
inline constexpr std::string_view checkpoint_file = "/torch/utils/checkpoint.py";
inline constexpr std::string_view loader_folder = "/torch/utils/data/";
inline constexpr std::string_view fetcher_file = "/torch/utils/data/_utils/fetch.py";
inline constexpr std::string_view worker_function = "_worker_loop";
inline constexpr std::string_view engine_function = "_engine_run_backward";
inline constexpr std::string_view compiled_call_function = "compile_wrapper";
inline constexpr std::string_view module_call_function = "_wrapped_call_impl";
/// They only pass a call on.
inline constexpr auto passing_functions =
    list("_call_impl", "inner", "wrapper", "wrapped", "wrapped_func", "wrapped_fn", "decorate_context", "_use_grad",
         "_fn", "error_handler", "reraise_with_filtered_traceback");
/// What autograd calls for each node under anomaly detection.
inline constexpr std::string_view anomaly_function = "format_stack";
/// What any loop does around the model.
inline constexpr auto training_files =
    list("/torch/nn/functional.py", "/torch/nn/utils/", "/torch/optim/", "/torch/amp/", "/torch/autograd/__init__.py");
inline constexpr std::string_view zero_grad_function = "zero_grad";
inline constexpr std::string_view forward_function = "forward";
inline constexpr auto collective_files =
    list("/torch/distributed/distributed_c10d.py:", "/torch/distributed/_functional_collectives.py:",
         "/torch/distributed/utils.py:", "/torch/nn/parallel/distributed.py:");
inline constexpr auto autograd_files = list("/torch/autograd/");
/// Where the other ranks wait while one is debugged.
inline constexpr std::string_view distributed_file = "/torch/distributed/__init__.py";
inline constexpr std::string_view distributed_breakpoint_function = "breakpoint";

/// The operations in which honest models spend their time: parts of their names, and the ending of `bmm` and its like.
inline constexpr auto product_words = list("linear", "conv1d", "conv2d", "conv3d", "conv_transpose", "convolution",
                                           "matmul", "einsum", "attention", "lstm", "gru", "rnn");
inline constexpr std::string_view product_ending = "mm";
/// In the class names of TorchScript's modules.
inline constexpr auto script_module_words = list("ScriptModule", "TracedModule");
/// Values of these types never change.
inline constexpr auto plain_types = list("torch.device", "torch.dtype", "torch.Size");
/// The built-in that runs a custom autograd function.
inline constexpr std::string_view custom_function_call = "apply";

/// Autograd's nodes by what they do, as `operation_of_node` names them.
namespace nodes {
inline constexpr auto views = list("view", "unsafe_view", "reshape_alias", "t", "transpose", "permute", "expand",
                                   "squeeze", "unsqueeze", "alias");
inline constexpr auto splits = list("unbind", "split", "unsafe_split", "split_with_sizes");
inline constexpr auto picks =
    list("select", "slice", "index", "index_select", "gather", "take", "diagonal", "embedding", "embedding_bag");
inline constexpr auto puts = list("copy_slices", "index_put", "index_put_impl", "index_copy");
inline constexpr auto joins = list("cat", "stack");
inline constexpr auto sums = list("add");
inline constexpr auto polynomials = list("sub", "rsub", "mul", "div", "neg", "pow", "abs", "clone", "repeat");
inline constexpr auto reductions = list("sum", "mean", "norm", "linalg_vector_norm");
inline constexpr auto matrix_products = list("mm", "addmm", "bmm", "baddbmm", "mv", "addmv");
inline constexpr auto losses = list("nll_loss", "nll_loss2_d");
/// Parts of the names of other heavy kernels, and of nodes that may hold anything.
inline constexpr auto heavy_words = list("conv", "attention", "rnn", "linear", "function", "graph");
}  // namespace nodes

// In the process.

inline constexpr std::string_view autograd_thread_prefix = "pt_autograd";
/// Of a DataLoader's iterator: its workers by the index of a batch, and the index that is next.
inline constexpr const char* loader_tasks_attribute = "_task_info";
inline constexpr const char* loader_next_index_attribute = "_rcvd_idx";

/// The path to the bytes in use, in the nested statistics of the CUDA allocator.
namespace memory {
inline constexpr const char* statistic = "allocated_bytes";
inline constexpr const char* pool = "all";
inline constexpr const char* current = "current";
inline constexpr const char* peak = "peak";
inline constexpr const char* total = "allocated";
}  // namespace memory

/// The descriptions of process groups: Megatron's, and those of a DeviceMesh's dimensions with the usual names.
namespace groups {
inline constexpr std::string_view world = "default_pg";
inline constexpr std::string_view unnamed = "undefined";
inline constexpr auto tensor = list("TENSOR_MODEL_PARALLEL_GROUP", "mesh_tp");
inline constexpr auto pipeline = list("PIPELINE_MODEL_PARALLEL_GROUP", "mesh_pp");
inline constexpr auto context = list("CONTEXT_PARALLEL_GROUP", "mesh_cp");
inline constexpr auto data_prefixes = list("DATA_PARALLEL_GROUP", "mesh_dp", "mesh_fsdp");
}  // namespace groups

// In exceptions. The words are in lower case.

/// The last two are what Lightning and torchelastic make of a signal.
inline constexpr auto interrupting_exceptions = list("KeyboardInterrupt", "SIGTERMException", "SignalException");
/// Gloo's errors are plain RuntimeErrors. They name its source file, or the pair that a timeout closed.
inline constexpr auto collective_error_words =
    list("gloo/", "pair closure", "nccl error", "nccl communicator", "worknccl", "monitoredbarrier", "distbackenderror",
         "distnetworkerror", "diststoreerror");
inline constexpr auto timeout_words = list("timed out", "timeout", "monitoredbarrier");
inline constexpr auto lost_peer_words = list("closed by peer", "reset by peer", "broken pipe", "remote process exited");
inline constexpr auto loader_timeout_words = list("dataloader timed out");
inline constexpr std::string_view killed_worker_words = "is killed by signal: killed";

/// Its allocators' errors. In CUDA's, each amount stands right after or before these words.
namespace out_of_memory {
inline constexpr auto gpu_words = list("cuda out of memory", "hip out of memory");
inline constexpr auto host_words = list("defaultcpuallocator", "memoryerror");
inline constexpr std::string_view before_requested = "tried to allocate ";
inline constexpr auto before_total = list("total capacity of ", "total capacty of ");
inline constexpr std::string_view after_free = " is free";
inline constexpr std::string_view after_allocated = " is allocated by pytorch";
inline constexpr std::string_view after_cached = " is reserved by pytorch but unallocated";
}  // namespace out_of_memory

/// In torch.profiler's traces, from PyTorch 1.8 on.
namespace trace {

inline constexpr auto operation_categories = list("cpu_op", "Operator", "");
inline constexpr auto kernel_categories = list("kernel", "Kernel", "gpu_memcpy", "Memcpy", "gpu_memset", "Memset");
inline constexpr auto launch_categories = list("cuda_runtime", "cuda_driver", "Runtime");
inline constexpr std::string_view annotation_category = "user_annotation";
inline constexpr std::string_view python_category = "python_function";

inline constexpr std::string_view step_prefix = "ProfilerStep#";
inline constexpr std::string_view loader_prefix = "enumerate(DataLoader)#";
inline constexpr std::string_view update_prefix = "Optimizer.step#";
inline constexpr std::string_view zero_grad_prefix = "Optimizer.zero_grad#";
inline constexpr std::string_view forward_suffix = "DataParallel.forward";
inline constexpr std::string_view compile_suffix = " (dynamo_timed)";
inline constexpr std::string_view gc_name = "Python GC";
inline constexpr std::string_view builtin_prefix = "<built-in ";
inline constexpr std::string_view module_prefix = "nn.Module: ";
/// Those of Python's own that a training loop passes through.
inline constexpr auto standard_modules =
    list("<string>", "collections", "contextlib.py", "copy.py", "enum.py", "functools.py", "inspect.py", "logging",
         "multiprocessing", "queue.py", "runpy.py", "selectors.py", "threading.py", "typing.py", "weakref.py");

inline constexpr std::string_view operation_prefix = "aten::";
inline constexpr std::string_view backward_task_prefix = "autograd::engine::evaluate_function";
inline constexpr std::string_view backward_node_suffix = "Backward";  ///< Digits may follow.
inline constexpr auto backward_node_prefixes = list("torch::autograd::", "torch.distributed.ddp.reducer::");

inline constexpr auto host_collective_prefixes = list("gloo:", "mpi:");
inline constexpr auto collective_kernel_prefixes = list("nccl", "rccl");
/// These only launch a collective.
inline constexpr std::string_view collective_annotation_prefix = "nccl:";
inline constexpr auto collective_operation_prefixes = list("c10d::", "_c10d_functional::", "record_param_comms");
/// Between a pipeline's stages.
inline constexpr auto hand_over_operations = list("c10d::send", "c10d::recv_");

}  // namespace trace
}  // namespace stepwatch::torch_names

#include "log/flops.hpp"

#include "stepwatch/error.hpp"

namespace stepwatch::log {

Flops checked_flops(std::optional<double> per_step, std::optional<std::string_view> dtype,
                    std::optional<double> peak_tflops) {
  if (per_step && !is_flops_amount(*per_step)) {
    throw Error("the FLOPs of a step are out of range; give a positive number, such as 3.2e12");
  }
  if (peak_tflops && !is_flops_amount(*peak_tflops)) {
    throw Error("the peak is out of range; give one device's dense TFLOP/s, such as 312");
  }
  if (dtype && !dtype_named(*dtype)) {
    throw Error("the dtype is " + in_quotes(*dtype) + "; give fp32, tf32, fp16, bf16 or fp8");
  }
  return {.per_step = per_step,
          .dtype = dtype ? dtype_named(*dtype) : std::nullopt,
          .peak_per_s = peak_tflops ? std::optional{*peak_tflops * 1e12} : std::nullopt};
}

}  // namespace stepwatch::log

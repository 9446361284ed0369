// Every judgement that the tuner makes, each with its reason.
#pragma once

#include <cstddef>

namespace stepwatch::tuner::threshold {

/// A rate this close to the best is as good: short trials can't tell smaller differences from noise.
inline constexpr double good_enough = 0.95;
/// A setting that misses the goal by less than this may have been unlucky, and gets a second trial.
inline constexpr double near_miss = 0.93;
/// Two trials of one setting that differ by this factor met different conditions, not just noise.
inline constexpr double changed_conditions = 1.4;
/// A second reading of a stream that gets this much further in the same time was helped by a cache.
inline constexpr double cached_progress = 1.3;
/// Workers scale if they keep this share of their rate each. Then the search takes longer strides.
inline constexpr double linear_scaling = 0.8;
/// Such a stride multiplies the workers by this, so that three trials reach 64.
inline constexpr int long_stride = 4;
/// One in this many workers more or fewer is lost in the noise.
inline constexpr int worker_resolution = 8;
/// Second trials: enough for the choice, the best, and two cheaper settings that came close.
inline constexpr int max_repeats = 4;
/// Workers that would fill the cores on paper lose some time in queues, so the search goes this much further.
inline constexpr double saturation_margin = 1.15;

/// A trial measures for this share of the budget: a search takes up to 20 trials, each with a start-up.
inline constexpr double window_share = 1.0 / 120;
/// Shorter than this, one scheduler hiccup decides a trial. Longer, and little more is learnt.
inline constexpr double min_window_s = 0.25;
inline constexpr double max_window_s = 5;
/// New workers fault their pages in. That gets this share of a window, unmeasured.
inline constexpr double settling_share = 0.2;
/// A worker's first batches cost it several times what later ones do. They aren't waited for beyond a window's length.
inline constexpr int settling_rounds = 5;
/// Dozens of workers contend for the cores, and their rate swings by a tenth within one window. Such a trial gets a
/// window for each of this many workers, up to a limit.
inline constexpr double workers_per_window = 12;
inline constexpr double max_windows = 4;
/// A window holds at least this many batches of each worker, so that one slow batch isn't all of it.
inline constexpr int min_rounds = 2;

/// Workers may outnumber the cores if they sleep for this share of a batch. Less is within the error of the probe.
inline constexpr double sleeping_share = 0.25;
/// Each worker is a process with a dozen descriptors. Storage that needs more wants threads or bulk reads.
inline constexpr int max_sleeping_workers = 64;
/// A deeper queue only hides stalls that last for more than eight batches of every worker.
inline constexpr int max_prefetch = 8;
/// The share of free memory that a loader may plan on. The model and the page cache need some too.
inline constexpr double memory_share = 0.8;

/// Restarting workers is the bottleneck when it causes more of the wait than all else does.
inline constexpr double startup_share = 0.5;
/// A process that receives batches for this share of the time can't take many more.
inline constexpr double saturated_receiver = 0.7;
/// With no step time given, a batch that comes this fast holds up no real training step.
inline constexpr double negligible_batch_s = 0.0002;

/// Workers' streams are compared over at least this many samples of each. Fewer could be equal by chance.
inline constexpr std::size_t min_compared_samples = 16;
/// Two workers that give this many times the samples of one duplicate them. A stream may drop some at random.
inline constexpr double doubled_samples = 1.5;

}  // namespace stepwatch::tuner::threshold

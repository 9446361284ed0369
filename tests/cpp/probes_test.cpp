// What a process finds out about its place in the job and its share of the host.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <future>
#include <map>
#include <thread>

#include "base/system_calls.hpp"
#include "probes/host/cgroup.hpp"
#include "probes/host/memory.hpp"
#include "probes/host/placement.hpp"
#include "probes/host/polled_file.hpp"
#include "probes/host/process.hpp"
#include "support.hpp"

namespace stepwatch::test {
namespace {

std::string place(const std::map<std::string, std::string>& variables) {
  const probes::Placement placement = probes::placement_from(
      [&variables](const char* name) { return variables.contains(name) ? variables.at(name) : ""; });
  return std::to_string(placement.rank) + " of " + std::to_string(placement.world_size) + ", " +
         std::to_string(placement.local_size) + " here, restart " + std::to_string(placement.restart);
}

constexpr std::string_view alone = "0 of 1, 1 here, restart 0";

TEST(Placement, IsAloneWithoutALauncher) { EXPECT_EQ(place({}), alone); }

TEST(Placement, ComesFromTorchrun) {
  EXPECT_EQ(place({{"RANK", "5"},
                   {"LOCAL_RANK", "1"},
                   {"WORLD_SIZE", "8"},
                   {"LOCAL_WORLD_SIZE", "4"},
                   {"TORCHELASTIC_RESTART_COUNT", "2"}}),
            "5 of 8, 4 here, restart 2");
}

TEST(Placement, ComesFromTorchrunWhenSrunStartedThat) {
  EXPECT_EQ(place({{"RANK", "5"},
                   {"WORLD_SIZE", "8"},
                   {"LOCAL_WORLD_SIZE", "4"},
                   {"SLURM_PROCID", "1"},
                   {"SLURM_STEP_NUM_TASKS", "2"},
                   {"SLURM_NTASKS_PER_NODE", "1"}}),
            "5 of 8, 4 here, restart 0");
}

TEST(Placement, ComesFromOpenMpi) {
  EXPECT_EQ(place({{"OMPI_COMM_WORLD_RANK", "3"}, {"OMPI_COMM_WORLD_SIZE", "4"}, {"OMPI_COMM_WORLD_LOCAL_SIZE", "2"}}),
            "3 of 4, 2 here, restart 0");
}

TEST(Placement, ComesFromMpich) {
  EXPECT_EQ(place({{"PMI_RANK", "3"}, {"PMI_SIZE", "4"}, {"MPI_LOCALNRANKS", "2"}}), "3 of 4, 2 here, restart 0");
}

TEST(Placement, ComesFromSlurm) {
  EXPECT_EQ(place({{"SLURM_PROCID", "9"},
                   {"SLURM_STEP_NUM_TASKS", "16"},
                   {"SLURM_NTASKS_PER_NODE", "8"},
                   {"SLURM_RESTART_COUNT", "1"}}),
            "9 of 16, 8 here, restart 1");
}

TEST(Placement, IsAloneInASlurmBatchScript) {
  EXPECT_EQ(place({{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "16"}}), alone);
}

TEST(Placement, ComesFromLightningsLocalRank) {
  EXPECT_TRUE(place({{"LOCAL_RANK", "1"}, {"NODE_RANK", "0"}, {"WORLD_SIZE", "2"}}).starts_with("1 of 2,"));
}

TEST(Placement, IgnoresRanksThatMakeNoSense) {
  for (const char* rank : {"-1", "2", "one", "1x"}) {
    EXPECT_EQ(place({{"RANK", rank}, {"WORLD_SIZE", "2"}}), alone) << rank;
  }
}

class Cgroup : public testing::Test {
 protected:
  void mount(const std::map<std::string, std::string>& files) const {
    for (const auto& [name, text] : files) write_file(root / name, text + "\n");
  }
  [[nodiscard]] std::vector<std::filesystem::path> memory_groups(std::string_view membership) const {
    return probes::cgroups_of(membership, root.path(), "memory");
  }
  [[nodiscard]] std::optional<double> quota(std::string_view membership) const {
    const auto found = probes::tightest_cpu_quota(probes::cgroups_of(membership, root.path(), "cpu"));
    return found ? std::optional{found->cores} : std::nullopt;
  }

  TemporaryDirectory root;
};

TEST_F(Cgroup, TellsItsMemoryLimitInEitherVersion) {
  mount({{"memory.max", "max"}, {"pod/memory.max", "4096"}, {"memory/job/memory.limit_in_bytes", "8192"}});
  EXPECT_EQ(probes::tightest_memory_limit(memory_groups("0::/pod\n")), 4096);
  EXPECT_EQ(probes::tightest_memory_limit(memory_groups("4:memory:/job\n")), 8192);
}

TEST_F(Cgroup, TellsItsThrottledTimeInEitherVersion) {
  mount({{"pod/cpu.stat", "usage_usec 9\nnr_throttled 3\nthrottled_usec 7"},
         {"cpu/cpu.stat", "nr_throttled 3\nthrottled_time 5"}});
  EXPECT_EQ(probes::throttled_ns(root / "pod"), 7000);
  EXPECT_EQ(probes::throttled_ns(root / "cpu"), 5);
}

TEST_F(Cgroup, HasTheRoomOfTheTightestGroupWithItsCacheCountedAsFree) {
  mount({{"job/memory.max", "1000"},
         {"job/memory.current", "900"},
         {"job/memory.stat", "anon 600\ninactive_file 200\nactive_file 100"},
         {"job/step/memory.max", "max"},
         {"job/step/memory.current", "800"},
         {"memory/old/memory.limit_in_bytes", "500"},
         {"memory/old/memory.usage_in_bytes", "450"}});
  EXPECT_EQ(probes::tightest_memory_room(memory_groups("0::/job/step\n")), 400);
  EXPECT_EQ(probes::tightest_memory_room(memory_groups("4:memory:/old\n3:cpu:/job\n")), 50);
  EXPECT_EQ(probes::tightest_memory_room(memory_groups("0::/other\n")), std::nullopt);
}

TEST_F(Cgroup, TellsItsRoomWhereMemorySharesAHierarchyWithAnotherController) {
  mount({{"cpu,memory/job/memory.limit_in_bytes", "500"},
         {"cpu,memory/job/memory.usage_in_bytes", "450"},
         {"cpu,memory/job/memory.stat", "active_file 1\ntotal_inactive_file 20\ntotal_active_file 10"}});
  EXPECT_EQ(probes::tightest_memory_room(memory_groups("4:cpu,memory:/job\n")), 80);
}

TEST_F(Cgroup, HasAQuotaInVersionTwo) {
  mount({{"job/cpu.max", "250000 100000"}});
  EXPECT_EQ(quota("0::/job\n"), 2.5);
}

TEST_F(Cgroup, HasTheQuotaOfTheCpuControllerInVersionOne) {
  mount({{"cpu,cpuacct/job/cpu.cfs_quota_us", "150000"},
         {"cpu,cpuacct/job/cpu.cfs_period_us", "50000"},
         {"cpuset/job/cpu.max", "1 100000"}});
  EXPECT_EQ(quota("5:cpuset:/job\n4:cpu,cpuacct:/job\n"), 3.0);
}

TEST_F(Cgroup, HasTheTightestQuotaOnTheWayFromTheRoot) {
  mount({{"cpu.max", "800000 100000"}, {"pod/cpu.max", "200000 100000"}, {"pod/job/cpu.max", "400000 100000"}});
  EXPECT_EQ(quota("0::/pod/job\n"), 2.0);
}

TEST_F(Cgroup, HasAQuotaInAContainerThatSeesItsGroupAsTheRoot) {
  mount({{"cpu.max", "50000 100000"}});
  EXPECT_EQ(quota("0::/path/on/the/host\n"), 0.5);
}

TEST_F(Cgroup, HasNoQuotaWhereThereIsNoLimit) {
  mount({{"cpu.max", "max 100000"}, {"cpu/cpu.cfs_quota_us", "-1"}, {"cpu/cpu.cfs_period_us", "100000"}});
  EXPECT_EQ(quota("1:cpu:/\n0::/\n"), std::nullopt);
  EXPECT_EQ(quota(""), std::nullopt);
}

TEST(Memory, OfThisProcessAndItsHostIsKnown) {
  EXPECT_GT(probes::private_memory(::getpid()), 0);
  EXPECT_GT(probes::resident_memory(), 0);
  EXPECT_LE(required(probes::free_memory()), probes::usable_memory());
}

TEST(PolledFile, GivesTheLatestTextOnceThereIsAFile) {
  const TemporaryDirectory folder;
  probes::PolledFile file{folder / "file"};
  EXPECT_EQ(file.read(), "");
  write_file(folder / "file", "first");
  EXPECT_EQ(file.read(), "first");
  write_file(folder / "file", "next");
  EXPECT_EQ(file.read(), "next");
}

TEST(PolledFile, LeavesItsDescriptorToAJobThatHasTakenItOver) {
  const TemporaryDirectory folder;
  write_file(folder / "ours", "ours");
  write_file(folder / "theirs", "theirs");
  const File theirs = File::open(folder / "theirs", O_RDONLY);
  const int next_descriptor = File::open(folder / "theirs", O_RDONLY).descriptor();
  probes::PolledFile file{folder / "ours"};
  EXPECT_EQ(file.read(), "ours");
  const File taken{::dup2(theirs.descriptor(), next_descriptor)};
  EXPECT_EQ(file.read(), "ours");
  EXPECT_EQ(taken.size(), theirs.size());
}

TEST(SleepProbe, FollowsTheThreadThatItIsAskedAbout) {
  std::promise<pid_t> started;
  std::promise<void> woken;
  std::future<pid_t> id = started.get_future();
  std::thread sleeper{[&started, wake = woken.get_future()] {
    started.set_value(thread_id());
    wake.wait();
  }};
  const pid_t other = id.get();
  probes::SleepProbe probe;
  while (!probe.is_asleep(other)) std::this_thread::yield();
  EXPECT_FALSE(probe.is_asleep(thread_id()));
  woken.set_value();
  sleeper.join();
}

}  // namespace
}  // namespace stepwatch::test

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <initializer_list>
#include <limits>
#include <utility>

#include "runtime/cpu/thread_pool.h"

namespace serried::cpu {
namespace {

constexpr int kUnlimited = std::numeric_limits<int>::max();

int quota_with(const char* groups,
               std::initializer_list<std::pair<const char*, const char*>> files) {
  const auto root = std::filesystem::path(testing::TempDir()) / "serried_cgroups" /
                    testing::UnitTest::GetInstance()->current_test_info()->name();
  const auto write = [](const std::filesystem::path& path, const char* text) {
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << text << '\n';
  };
  write(root / "proc/self/cgroup", groups);
  for (const auto& [name, text] : files) write(root / "sys/fs/cgroup" / name, text);
  const int quota = cgroup_quota(root);
  std::filesystem::remove_all(root);
  return quota;
}

TEST(Quota, OfVersion2IsRoundedUp) {
  EXPECT_EQ(quota_with("0::/", {{"cpu.max", "200000 100000"}}), 2);
  EXPECT_EQ(quota_with("0::/", {{"cpu.max", "250000 100000"}}), 3);
  EXPECT_EQ(quota_with("0::/", {{"cpu.max", "1000 100000"}}), 1);
}

TEST(Quota, IsTheLeastOfAllAncestors) {
  EXPECT_EQ(quota_with("0::/pods/a:b/job", {{"pods/cpu.max", "800000 100000"},
                                            {"pods/a:b/cpu.max", "300000 100000"},
                                            {"pods/a:b/job/cpu.max", "max 100000"},
                                            {"pods/other/cpu.max", "100000 100000"}}),
            3);
}

TEST(Quota, OfVersion1InAContainerThatSeesOnlyItsOwnGroup) {
  EXPECT_EQ(quota_with("5:cpuset:/x\n4:cpu,cpuacct:/docker/1f\n0::/docker/1f",
                       {{"cpu/cpu.cfs_quota_us", "400000"},
                        {"cpu/cpu.cfs_period_us", "100000"},
                        {"cpu/x/cpu.cfs_quota_us", "1"},
                        {"cpu/x/cpu.cfs_period_us", "1"}}),
            4);
}

TEST(Quota, MayBeMissing) {
  EXPECT_EQ(quota_with("", {}), kUnlimited);
  EXPECT_EQ(quota_with("0::/", {{"cpu.max", "max 100000"}}), kUnlimited);
  EXPECT_EQ(
      quota_with("4:cpu:/", {{"cpu/cpu.cfs_quota_us", "-1"}, {"cpu/cpu.cfs_period_us", "100000"}}),
      kUnlimited);
}

}  // namespace
}  // namespace serried::cpu

#include <fmt/format.h>

#include "base/text.h"
#include "support/support.h"

namespace vit::test {
namespace {

using Readme = InTempFolder;

/// The default backbone comes from the hub, so this goes with the tests on real data.
TEST_F(Readme, EveryCommandRunsAsTyped) {
  if (real_data("vehicles").empty()) GTEST_SKIP() << "VIT_TEST_DATA is not set";
  put_class_folders("photos", 8);
  std::map<std::string, std::string> archive;
  for (int i = 0; i < 15; ++i) archive[fmt::format("Data/{}_{}.png", i % 3 + 1, i)] = tinted_png(i % 3, i);
  put_archive("Data.zip", archive);
  for (const auto* name : {"new.jpg", "image.jpg"}) put(name, jpeg_of(scene(1)));
  int commands = 0;
  for (const std::string& line : split(read_file(source_file("README.md")), '\n')) {
    if (!line.starts_with("vit ")) continue;
    vit_ok(line.substr(4));
    ++commands;
  }
  EXPECT_GE(commands, 8);
}

TEST(Help, EveryCommandHasAnExample) {
  EXPECT_EQ(vit_ok("--version").out, "vit " VIT_VERSION "\n");
  for (const auto* command :
       {"train", "eval", "predict", "audit", "embed", "export", "info", "serve", "label", "sort"}) {
    EXPECT_THAT(vit_ok(fmt::format("{} --help", command)).out, HasSubstr(fmt::format("Example: vit {}", command)));
    EXPECT_THAT(read_file(source_file("docs/commands.md")), HasSubstr(fmt::format("## {}", command)));
  }
}

}  // namespace
}  // namespace vit::test

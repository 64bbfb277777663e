#include <fmt/format.h>

#include "label/folder_names.h"
#include "support/support.h"

namespace vit::test {
namespace {

using Files = std::map<std::string, std::string>;

Files files_in(const fs::path& folder) {
  Files files;
  for (const fs::path& path : fs::recursive_directory_iterator(folder)) {
    if (fs::is_regular_file(path) && path.filename() != ".sorted.csv")
      files[path.lexically_relative(folder)] = read_file(path);
  }
  return files;
}

class Sort : public InTempFolder {
 protected:
  void SetUp() override {
    InTempFolder::SetUp();
    put_class_folders("photos", 20);
    put("tiny.yaml", kTinyConfig);
    vit_ok("train photos --config tiny.yaml");
    put("new/a/1.png", red);
    put("new/b/1.png", other_red);
    put("new/b/x,\"y\n.png", blue);
  }

  std::string red = tinted_png(0, 100);
  std::string other_red = tinted_png(0, 101);
  std::string blue = tinted_png(2, 102);
};

TEST_F(Sort, NeverOverwritesAndCanBeRunAgain) {
  put("sorted/red/1.png", "someone else's");
  const Files before = files_in("new");
  const std::string planned = vit_ok("sort new --out sorted --dry-run").out;
  EXPECT_EQ(files_in("sorted").size(), 1);
  EXPECT_EQ(vit_ok("sort new --out sorted").out, planned);
  const Files expected{
      {"red/1.png", "someone else's"}, {"red/1-2.png", red}, {"red/1-3.png", other_red}, {"blue/x,\"y\n.png", blue}};
  EXPECT_EQ(files_in("sorted"), expected);
  EXPECT_EQ(files_in("new"), before);

  fs::rename("sorted/red/1-2.png", "sorted/blue/1-2.png");
  EXPECT_THAT(vit_ok("sort new --out sorted").out, HasSubstr("blue/1-2.png\t(already there)"));
  const Files corrected = files_in("sorted");
  EXPECT_EQ(corrected.size(), expected.size());
  vit_ok("sort new --out sorted --move");
  EXPECT_EQ(files_in("sorted"), corrected);
  EXPECT_EQ(files_in("new"), Files());
}

TEST_F(Sort, AMoveCanBeUndone) {
  put("new/broken.png", "no picture");
  const Files before = files_in("new");
  EXPECT_EQ(vit("sort new --out sorted --move").status, 3);
  EXPECT_EQ(files_in("new"), (Files{{"broken.png", "no picture"}}));
  fs::remove("new/a");
  put("new/b/1.png", "a newcomer");
  EXPECT_THAT(vit("sort --undo --out sorted").err, HasSubstr("another file is at"));
  EXPECT_EQ(read_file("new/b/1.png"), "a newcomer");
  fs::remove("new/b/1.png");
  vit_ok("sort --undo --out sorted");
  EXPECT_EQ(files_in("new"), before);
  EXPECT_EQ(files_in("sorted"), Files());
}

TEST_F(Sort, LinksTheUnsureApartAndStaysOutOfItsInput) {
  vit_ok("sort new/a --out sorted --link --min-confidence 1");
  EXPECT_EQ(fs::read_symlink("sorted/_unsure/1.png"), fs::absolute("new/a/1.png"));
  put_class_folders("sorted", 3);
  EXPECT_EQ(vit_ok("train sorted --config tiny.yaml --epochs 1 --json").json()["classes"].size(), 3);
  EXPECT_EQ(vit("sort new --out new/sorted").status, 2);
}

TEST(FolderNames, AreSafeAndDistinct) {
  EXPECT_THAT(folder_names({"a/b", "a_b", "..", "Cat", "cat", "_unsure", "汽车", ""}),
              ElementsAre("a_b-2", "a_b", "__", "Cat", "cat-2", "_unsure-2", "汽车", "_"));
}

}  // namespace
}  // namespace vit::test

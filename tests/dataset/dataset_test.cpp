#include <fmt/ranges.h>

#include "base/random.h"
#include "base/text.h"
#include "dataset/dataset.h"
#include "dataset/list_file.h"
#include "support/support.h"
#include "task/class_labels.h"

namespace vit::test {
namespace {

using Strings = std::vector<std::string>;

class Datasets : public InTempFolder {
 protected:
  static void touch(const Strings& paths) {
    for (const std::string& path : paths) put(path, tinted_png(0, 1));
  }
  static Strings labels(const Part& part) {
    Strings found;
    for (const Sample& sample : part.samples) found.push_back(sample.label);
    return found;
  }
  static Part read(const std::string& path, const DataSettings& settings = {}) {
    return Dataset(path, settings, {}, {}).everything();
  }
};

TEST_F(Datasets, ClassFoldersIgnoreWhatIsNoImage) {
  touch({"d/wrap/猫/a.JPG", "d/wrap/猫/more/b.png", "d/wrap/big dog/no_extension", "d/wrap/big dog/.hidden.png",
         "d/__MACOSX/x/a.png", "d/wrap/.cache/a.png"});
  put("d/wrap/猫/Thumbs.db", "x");
  put("d/wrap/notes.txt", "BMW");
  fs::create_directory_symlink("..", "d/wrap/猫/loop");
  EXPECT_THAT(labels(read("d")), ElementsAre("big dog", "猫", "猫"));
}

TEST_F(Datasets, SplitFoldersGoByTheirUsualNames) {
  touch({"d/Train/a/1.png", "d/Train/b/1.png", "d/validation/b/1.png"});
  Dataset dataset("d", {}, {"a", "b"}, {});
  EXPECT_THAT(labels(dataset.part(Split::train)), ElementsAre("a", "b"));
  EXPECT_THAT(labels(dataset.part(Split::val)), ElementsAre("b"));
  EXPECT_FALSE(dataset.has(Split::test));
}

TEST_F(Datasets, TrainCanBeAClass) {
  touch({"d/bus/1.png", "d/train/1.png"});
  EXPECT_THAT(labels(read("d")), ElementsAre("bus", "train"));
}

TEST_F(Datasets, FlatNamesCarryTheClassButCameraNamesDoNot) {
  touch({"d/big_cat_1.png", "d/dog.12.jpg", "phone/IMG_1.jpg", "phone/DSC_2.jpg"});
  EXPECT_THAT(labels(read("d")), ElementsAre("big_cat", "dog"));
  EXPECT_THAT(message_of([] { read("phone"); }), HasSubstr("no class folders"));
}

TEST_F(Datasets, TwoPossibleLevelsAreShownAndSettledByTheKey) {
  touch({"d/fruit/apple/1.png", "d/fruit/pear/1.png", "d/veg/leek/1.png"});
  EXPECT_THAT(message_of<UsageError>([] { read("d"); }),
              HasSubstr("2 classes (fruit, veg); the last gives 3 (apple, leek, pear)"));
  EXPECT_THAT(labels(read("d", {.label_level = LabelLevel::leaf})), ElementsAre("apple", "pear", "leek"));
  EXPECT_THAT(labels(read("d", {.label_level = LabelLevel::top})), ElementsAre("fruit", "fruit", "veg"));
}

TEST_F(Datasets, ArchivesAreReadWithoutUnpacking) {
  const std::map<std::string, std::string> files{
      {"set/a/1.png", tinted_png(0, 1)}, {"set/b/1.png", tinted_png(1, 1)}, {"../../escape.png", "x"}};
  for (const std::string name : {"d.zip", "d.tar.gz"}) {
    put_archive(name, files);
    const Part part = read(name);
    ASSERT_THAT(labels(part), ElementsAre("a", "b"));
    EXPECT_EQ(part.samples[1].source.read(), files.at("set/b/1.png"));
    put("list.txt", name + "/set/a/1.png\tx\n");
    EXPECT_EQ(read("list.txt").samples[0].source.read(), files.at("set/a/1.png"));
    put("cut-" + name, read_file(name).substr(0, 1500));
    EXPECT_THAT(message_of([&] { read("cut-" + name); }), HasSubstr("cut-" + name));
  }
  EXPECT_EQ(std::distance(fs::directory_iterator("."), {}), 5);
}

TEST_F(Datasets, AnArchiveMayHoldAList) {
  put_archive("d.zip", {{"images/one.png", tinted_png(0, 1)},
                        {"images/two.png", tinted_png(1, 1)},
                        {"labels.csv", "images/one.png,a\nimages/two.png,b\n"}});
  const Part part = read("d.zip");
  EXPECT_THAT(labels(part), ElementsAre("a", "b"));
  EXPECT_EQ(part.samples[1].source.read(), tinted_png(1, 1));
}

TEST_F(Datasets, ListPathsStartFromTheListOrTheWorkingFolder) {
  touch({"lists/near.png", "img/far.png"});
  put("lists/a.txt", "near.png\tx\n");
  put("lists/b.txt", "img\\far.png\tx\n");
  EXPECT_EQ(read("lists/a.txt").samples[0].source.path, fs::absolute("lists/near.png"));
  EXPECT_EQ(read("lists/b.txt").samples[0].source.path, fs::absolute("img/far.png"));
  put("near.png", tinted_png(1, 2));
  EXPECT_THAT(message_of<UsageError>([] { read("lists/a.txt"); }), HasSubstr("which differ"));
}

TEST_F(Datasets, GroupsComeFromAPatternOrAColumn) {
  touch({"d/a/p1_x.png", "d/b/p2_x.png"});
  EXPECT_EQ(read("d", {.group = "(p[0-9]+)_"}).samples[1].group, "p2");
  put("l.csv", "file,kind,patient\nd/a/p1_x.png,a,seven\n");
  EXPECT_EQ(read("l.csv", {.group = "patient"}).samples[0].group, "seven");
  EXPECT_THAT(message_of<UsageError>([] { read("d", {.group = "patient"}); }), HasSubstr("matches no path"));
}

Strings rows_of(const std::string& text, const DataSettings& settings = {}) {
  Strings rows;
  for (const ListRow& row : parse_list(list_text(text, settings), "list", settings).rows)
    rows.push_back(row.path + "|" + row.label);
  return rows;
}

TEST(Lists, ReadAsPeopleSaveThem) {
  for (const auto* text :
       {"a b.png\tbig cat\nc.jpg\t2\n", "a b.png big cat\nc.jpg 2",
        "\xef\xbb\xbfpath,label\r\n\r\na b.png,big cat\r\nc.jpg,2\r\n,\r\n",
        "My photos;\nlabel;file\n\"big cat\";\"a b.png\"\n2; c.jpg\n", ",path,label\n0,a b.png,big cat\n1,c.jpg,2\n",
        "# made by a script\na b.png,big cat,\rc.jpg,2,\r"}) {
    EXPECT_THAT(rows_of(text), ElementsAre("a b.png|big cat", "c.jpg|2")) << text;
  }
  EXPECT_THAT(rows_of("\"a,\"\"1\"\".png\",\"x, y\"\n"), ElementsAre("a,\"1\".png|x, y"));
}

TEST(Lists, AnyNamesComeBackAsTheyWereWritten) {
  constexpr std::array kPieces{"a", "Zz", "7", " x", ",", ";", "\t-", "\"", "'", "\xc3\xa9", "\n.", "#"};
  Random random(5);
  const auto word = [&] {
    std::string text = "w";
    for (int64_t i = random.below(5); i > 0; --i) text += kPieces.at(random.below(kPieces.size()));
    return text;
  };
  for (int trial = 0; trial < 600; ++trial) {
    const char separator = std::array{'\t', ',', ';'}.at(trial % 3);
    std::vector<std::string> written;
    std::string text;
    for (int64_t row = random.below(6); row >= 0; --row) {
      written.insert(written.end(), {word() + "/" + word() + ".jpg", word()});
      const auto quoted = [&](const std::string& cell) {
        return fmt::format("\"{}\"", fmt::join(split(cell, '"'), "\"\""));
      };
      text += quoted(written.rbegin()[1]) + separator + quoted(written.back()) + (trial % 2 == 0 ? "\n" : "\r\n");
    }
    std::vector<std::string> read;
    for (const ListRow& row : parse_list(text, "list", {}).rows) read.insert(read.end(), {row.path, row.label});
    EXPECT_EQ(read, written) << text;
  }
}

TEST(Lists, APathWithNoExtensionIsNoHeader) {
  EXPECT_THAT(rows_of("a/one\tx\na/two.png\ty\n"), ElementsAre("a/one|x", "a/two.png|y"));
}

TEST(Lists, AnythingAmbiguousGetsItsLine) {
  const std::string columns = "path,species,colour\na.png,cat,black\n";
  EXPECT_THAT(message_of<UsageError>([&] { rows_of(columns); }),
              HasSubstr("species (such as `cat`), colour (such as `black`)"));
  EXPECT_THAT(rows_of(columns, {.label_column = {"colour"}}), ElementsAre("a.png|black"));
  EXPECT_THAT(message_of([] { rows_of("a.png,x\n\n,y\n"); }), HasSubstr("list:3: the row has no path"));
  const std::string wide = fmt::format("a.png,{}\n", fmt::join(Strings(1000, std::string(100, 'x')), ","));
  EXPECT_LT(message_of<UsageError>([&] { rows_of(wide); }).size(), 600);
  EXPECT_THAT(message_of([] { rows_of("a.png,x\nb.png,x,y\n"); }), HasSubstr("list:2: 3 columns"));
  EXPECT_THAT(message_of([] {
                rows_of(
                    std::string("\xff\xfe"
                                "a\0",
                                4));
              }),
              HasSubstr("UTF-8"));
}

Part part_with(const Strings& labels, bool from_list) {
  Part part{"data", {}, from_list};
  for (const std::string& label : labels) part.samples.push_back({{}, label});
  return part;
}

Strings names_for(const Strings& labels, bool from_list, const Classes& classes,
                  ListNumbers numbers = ListNumbers::automatic) {
  Part part = part_with(labels, from_list);
  assign_classes(part, classes, numbers);
  Strings names;
  for (const Sample& sample : part.samples) names.push_back(classes.names[sample.stratum]);
  return names;
}

TEST(Classes, FileNamesCountFromOneAndListsFromZero) {
  for (const std::vector<ClassName>& given : {std::vector<ClassName>{{"1", "car"}, {"2", "motorcycle"}, {"3", "truck"}},
                                              std::vector<ClassName>{{"", "car"}, {"", "motorcycle"}, {"", "truck"}}}) {
    Part files = part_with({"1", "2", "3"}, false);
    const Classes classes = learn_classes(files, {.class_names = given});
    EXPECT_THAT(names_for({"1", "2"}, false, classes), ElementsAre("car", "motorcycle"));
    EXPECT_THAT(names_for({"0", "1"}, true, classes), ElementsAre("car", "motorcycle"));
    EXPECT_THAT(names_for({"1", "3"}, true, classes), ElementsAre("car", "truck"));
    EXPECT_THAT(names_for({"truck"}, true, classes), ElementsAre("truck"));
    EXPECT_THAT(message_of<UsageError>([&] { names_for({"1", "2"}, true, classes); }),
                HasSubstr("`1` could be car or motorcycle"));
    EXPECT_THAT(names_for({"1", "2"}, true, classes, ListNumbers::positions), ElementsAre("motorcycle", "truck"));
  }
}

TEST(Classes, ASpreadsheetsDecimalPointIsDroppedUnlessItMeansSomething) {
  Part whole = part_with({"1.0", "2", "2.0"}, true);
  EXPECT_THAT(learn_classes(whole, {}).names, ElementsAre("1", "2"));
  Part halves = part_with({"1.0", "1.5"}, true);
  EXPECT_THAT(learn_classes(halves, {}).names, ElementsAre("1.0", "1.5"));
}

TEST(Classes, NumbersKeepTheirNamesAndAMissingClassShiftsNothing) {
  for (const bool from_list : {false, true}) {
    Part part = part_with({"10", "1", "2"}, from_list);
    const Classes classes = learn_classes(part, {});
    EXPECT_THAT(classes.names, ElementsAre("1", "2", "10"));
    EXPECT_THAT(names_for({"1", "2"}, from_list, classes), ElementsAre("1", "2"));
    EXPECT_THAT(message_of([&] { names_for({"1", "7"}, from_list, classes); }), HasSubstr("unknown class 7"));
  }
}

}  // namespace
}  // namespace vit::test

// Data sets as they are published. Each is read as it was meant, or refused; never as something else.

#include <fmt/ranges.h>

#include "base/random.h"
#include "base/text.h"
#include "dataset/dataset.h"
#include "support/support.h"
#include "task/class_labels.h"

namespace vit::test {
namespace {

using Strings = std::vector<std::string>;
using testing::AllOf;

/// An image's content stands in for what it shows. The reader goes by names, and never decodes.
class Layouts : public InTempFolder {
 protected:
  static void images(const Strings& paths) {
    for (const std::string& path : paths) put("d/" + path, path);
  }
  static void text(const std::string& path, const std::string& content) { put("d/" + path, content); }

  static Strings described(const Part& part, const Classes& classes) {
    Strings rows;
    for (const Sample& sample : part.samples)
      rows.push_back(sample.source.read() + "=" + classes.names[sample.stratum]);
    std::ranges::sort(rows);
    return rows;
  }

  /// As training would: the training images, and then those to report on.
  std::pair<Strings, Strings> parts(const std::string& path, const DataSettings& settings) {
    Dataset dataset(path, settings, {},
                    Log([this](LogLevel, std::string_view line) { log += std::string(line) + '\n'; }));
    Part train = dataset.training_part();
    const Classes classes = learn_classes(train, settings);
    dataset.expect(classes.spellings());
    auto eval = dataset.first_labelled({Split::val, Split::test});
    if (eval) assign_classes(*eval, classes, ListNumbers::automatic);
    return {described(train, classes), eval ? described(*eval, classes) : Strings()};
  }

  std::string read(const std::string& path = "d", const DataSettings& settings = {}) {
    const auto [train, eval] = parts(path, settings);
    return fmt::format("{}{}{}", fmt::join(train, " "), eval.empty() ? "" : " | ", fmt::join(eval, " "));
  }
  std::string refusal(const std::string& path = "d") {
    return message_of([&] { read(path); });
  }

  std::string log;
};

TEST_F(Layouts, AFolderWithoutLabelsBesideTrainIsLeftOut) {
  for (const std::string other : {"new photos/1.png", "test/test_1.png", "test1/1.png", "test/unknown/1.png"}) {
    fs::remove_all("d");
    log.clear();
    images({"train/a/1.png", "train/b/1.png", other});
    EXPECT_EQ(read(), "train/a/1.png=a train/b/1.png=b") << other;
    EXPECT_THAT(log, AllOf(HasSubstr("left out"), HasSubstr(first_name(other)))) << other;
  }
  fs::remove_all("d");
  images({"train/cat.0.jpg", "train/dog.0.jpg", "test1/1.jpg"});
  EXPECT_EQ(read(), "train/cat.0.jpg=cat train/dog.0.jpg=dog");
}

TEST_F(Layouts, TrainAmongOtherFoldersWithClassesCouldBeEither) {
  images({"train/a/1.png", "train/b/1.png", "holdout/a/1.png", "holdout/b/1.png"});
  EXPECT_THAT(refusal(), AllOf(HasSubstr("label_level=top"), HasSubstr("--eval-data")));
}

TEST_F(Layouts, SplitsHaveManyNamesButClassesKeepTheirs) {
  images({"training_set/training_set/a/1.png", "training_set/training_set/b/1.png", "test_set/test_set/b/2.png"});
  EXPECT_THAT(read(), testing::EndsWith("b/1.png=b | test_set/test_set/b/2.png=b"));
  fs::remove_all("d");
  images({"bullet_train/1.png", "test_tube/1.png"});
  EXPECT_EQ(read(), "bullet_train/1.png=bullet_train test_tube/1.png=test_tube");
}

TEST_F(Layouts, IdsFindTheirImagesInTheFolderOfTheirSplit) {
  images({"train_images/0.png", "train_images/1.png", "test_images/0.png", "test_images/1.png"});
  text("train.csv", "id_code,diagnosis\n0,1\n1,0\n");
  text("test.csv", "id_code\n0\n1\n");
  text("sample_submission.csv", "id_code,diagnosis\n0,0\n1,0\n");
  EXPECT_EQ(read(), "train_images/0.png=1 train_images/1.png=0");
  EXPECT_EQ(read("d/train.csv"), read());
  images({"train_images/2.png"});
  text("train.csv", "Eye scans\n\nid_code,diagnosis\n0,1\n1,0\n2,NaN\n");
  EXPECT_EQ(read(), "train_images/0.png=1 train_images/1.png=0");
}

TEST_F(Layouts, AListWhoseImagesCouldBeInTwoFoldersNeedsARoot) {
  images({"small/x.png", "small/y.png", "large/x.png", "large/y.png"});
  text("labels.csv", "image,label\nx,a\ny,b\n");
  EXPECT_THAT(refusal(), HasSubstr("data.root"));
  EXPECT_EQ(read("d/labels.csv", {.root = "d/large"}), "large/x.png=a large/y.png=b");
}

TEST_F(Layouts, AListsImagesMayBeSpreadOverFoldersOrComeFromAnotherMachine) {
  images({"part_1/x.jpg", "part_2/y.jpg"});
  text("metadata.csv", "image_id,label\nx,a\ny,b\n");
  EXPECT_EQ(read(), "part_1/x.jpg=a part_2/y.jpg=b");
  text("metadata.csv", "path,label\n/content/set/part_1/x.jpg,a\nC:\\set\\part_2\\y.jpg,b\n");
  EXPECT_EQ(read(), "part_1/x.jpg=a part_2/y.jpg=b");
}

TEST_F(Layouts, AListWinsOverNames) {
  images({"cam1_001.png", "cam2_002.png"});
  text("metadata.csv", "file_name,label\ncam1_001.png,a\ncam2_002.png,b\n");
  EXPECT_EQ(read(), "cam1_001.png=a cam2_002.png=b");
  EXPECT_EQ(read("d", {.label_level = LabelLevel::name}), "cam1_001.png=cam1 cam2_002.png=cam2");
}

TEST_F(Layouts, AListOfSomethingElseDoesNotOverruleClassFolders) {
  images({"a/1.png", "a/2.png", "b/1.png"});
  text("credits.csv", "file,licence\na/1.png,free\na/2.png,paid\nb/1.png,free\n");
  EXPECT_THAT(refusal(), AllOf(HasSubstr("credits.csv as DATA"), HasSubstr("label_level=top")));
  text("credits.csv", "file,kind,licence\na/1.png,a,free\na/2.png,a,paid\nb/1.png,b,free\n");
  text("answers.csv", "path,label,confidence,error\na/1.png,b,0.9,\nb/1.png,a,0.9,\n");
  EXPECT_EQ(read(), "a/1.png=a a/2.png=a b/1.png=b");
}

TEST_F(Layouts, TwoListsThatDifferAreRefused) {
  images({"x.png", "y.png"});
  text("colour.csv", "x.png,red\ny.png,blue\n");
  text("shape.csv", "x.png,disc\ny.png,box\n");
  EXPECT_THAT(refusal(), AllOf(HasSubstr("colour.csv"), HasSubstr("shape.csv")));
}

TEST_F(Layouts, PlaceholdersForTheTestImagesAreNoLabels) {
  images({"train/a/1.png", "train/b/2.png", "test/1.png", "test/2.png"});
  text("sampleSubmission.csv", "id,label\n1,a\n2,b\n");
  text("form.csv", "path,label\ntest/1.png,a\ntest/2.png,a\n");
  EXPECT_EQ(read(), "train/a/1.png=a train/b/2.png=b");
}

TEST_F(Layouts, ASubmissionsIdsAreThoseOfTheTestImagesAndAnyOtherListMustSay) {
  images({"train/1.png", "test/1.png"});
  const auto image_of = [](const std::string& name) {
    text(name, "id,label\n1,0\n");
    const Source list{fs::absolute("d/" + name)};
    Sources sources;
    ImageIndex index = images_around(list.path, {}, sources);
    return read_list(list, {}, ListUse::paths, sources, index).files.at(0).read();
  };
  EXPECT_EQ(image_of("sample_submission.csv"), "test/1.png");
  EXPECT_THAT(message_of<UsageError>([&] { image_of("ids.csv"); }), HasSubstr("data.root"));
}

TEST_F(Layouts, AlternativeSplitsAreNotMerged) {
  images({"images/a/1.png", "images/a/2.png", "images/b/3.png", "images/b/4.png"});
  text("labels/train1.txt", "a/1.png\nb/3.png\n");
  text("labels/train2.txt", "a/2.png\nb/4.png\n");
  EXPECT_THAT(refusal(), HasSubstr("give the list to train on as DATA"));
  EXPECT_EQ(read("d/labels/train2.txt"), "images/a/2.png=a images/b/4.png=b");
}

TEST_F(Layouts, BoxesAreNoLabels) {
  images({"x.png"});
  text("_annotations.csv", "filename,class,xmin,ymin,xmax,ymax\nx.png,a,0,0,1,1\nx.png,b,1,1,2,2\n");
  EXPECT_THAT(refusal(), HasSubstr("boxes"));
}

TEST_F(Layouts, OneHotColumnsNeedExactlyOneOne) {
  images({"x.png", "y.png"});
  text("_classes.csv", "filename, a, b\nx.png, 1, 0\ny.png, 0, 1\n");
  EXPECT_EQ(read(), "x.png=a y.png=b");
  text("_classes.csv", "filename, a, b\nx.png, 1, 0\ny.png, 1, 1\n");
  EXPECT_THAT(message_of([&] { read("d", {.task = TaskKind::multiclass}); }),
              HasSubstr("_classes.csv:3: for one class to an image, columns of 0 and 1 need exactly one 1"));
}

TEST_F(Layouts, NumbersGetTheNamesOfAClassFile) {
  images({"images/x.jpg", "images/y.jpg", "images/z.jpg"});
  text("train_list.txt", "images\\x.jpg 0\r\nimages\\y.jpg 1\r\n");
  text("val_list.txt", "images\\z.jpg 0\r\n");
  for (const auto* names : {"0 zebra\n1 big ant\n", "zebra\nbig ant\n", "name,id\nbig ant,1\nzebra,0\n",
                            R"({"0": "zebra", "1": "big ant"})"}) {
    text("label.txt", names);
    EXPECT_EQ(read(), "images/x.jpg=zebra images/y.jpg=big ant | images/z.jpg=zebra") << names;
  }
}

TEST_F(Layouts, ListsInAMetaFolderStartFromTheirSplitsFolders) {
  images({"train/ant/1.png", "train/bee/1.png", "val/9.png"});
  text("meta/train.txt", "ant/1.png 1\nbee/1.png 0\n");
  text("meta/val.txt", "9.png 0\n");
  EXPECT_EQ(read(), "train/ant/1.png=ant train/bee/1.png=bee | val/9.png=bee");
}

TEST_F(Layouts, ListsMayGiveOnlyTheSplit) {
  images({"images/apple pie/1.jpg", "images/apple pie/2.jpg", "images/tea/3.jpg"});
  text("meta/train.txt", "apple pie/1.jpg\ntea/3.jpg\n");
  text("meta/test.txt", "apple pie/2.jpg\n");
  EXPECT_EQ(read(), "images/apple pie/1.jpg=apple pie images/tea/3.jpg=tea | images/apple pie/2.jpg=apple pie");
}

TEST_F(Layouts, AColumnMayGiveTheSplit) {
  images({"x.png", "y.png", "z.png"});
  text("all.csv", "file,split,kind\nx.png,train,a\ny.png,train,b\nz.png,valid,a\n");
  EXPECT_EQ(read(), "x.png=a y.png=b | z.png=a");
}

TEST_F(Layouts, LabelStudiosExportsFindTheFilesThatWereUploaded) {
  images({"my cat.png", "dog.png", "skipped.png"});
  const auto task = [](const char* name, const char* choices) {
    return fmt::format(R"({{"id": 1, "data": {{"image": "/data/upload/1/0a1b2c3d-{}"}},
        "annotations": [{{"result": [{{"value": {{"choices": [{}]}}}}]}}]}})",
                       name, choices);
  };
  text("export.json",
       fmt::format("[{},{},{}]", task("my%20cat.png", "\"a\""), task("dog.png", "\"b\""), task("skipped.png", "")));
  EXPECT_EQ(read(), "dog.png=b my cat.png=a");
  EXPECT_THAT(log, HasSubstr("left out 1 rows with no label"));
  text("export.json", fmt::format("[{}]", task("dog.png", R"("a", "b")")));
  EXPECT_THAT(refusal(), HasSubstr("several labels (a, b)"));
}

TEST_F(Layouts, OneStrayFileDoesNotMakeSitesTheClasses) {
  for (int i = 0; i < 3; ++i) {
    for (const auto* folder : {"site1/a", "site1/b", "site2/a", "site2/b"})
      images({fmt::format("{}/{}.png", folder, i)});
  }
  images({"site1/cover.png"});
  EXPECT_THAT(refusal(), HasSubstr("2 classes (site1, site2); the last gives 2 (a, b)"));
  EXPECT_THAT(read("d", {.label_level = LabelLevel::leaf}), Not(HasSubstr("cover")));
}

TEST_F(Layouts, MasksAreLeftOutButAClassMayBeCalledMask) {
  images({"images/a_1.jpg", "images/b_1.jpg", "annotations/trimaps/a_1.png"});
  EXPECT_EQ(read(), "images/a_1.jpg=a images/b_1.jpg=b");
  fs::remove_all("d");
  images({"mask/1.png", "mask/1_mask.png", "no_mask/1.png", "no_mask/1_edges.png"});
  EXPECT_EQ(read("d", {.exclude = {"*_edges.*"}}), "mask/1.png=mask no_mask/1.png=no_mask");
  EXPECT_THAT(log, HasSubstr("left out 1 masks"));
  images({"mask/1.jpg", "no_mask/1.jpg", "no_mask/1_edges.jpg"});
  EXPECT_THAT(refusal(), HasSubstr("data.exclude=*.png"));
}

TEST_F(Layouts, RawFilesAreLeftOutWithOneNotice) {
  images({"a/1.JPG", "a/1.NEF", "b/2.JPG", "b/2.dng"});
  EXPECT_EQ(read(), "a/1.JPG=a b/2.JPG=b");
  EXPECT_THAT(log, HasSubstr("left out 2 RAW files"));
}

TEST_F(Layouts, OtherEncodingsAreNamedAndNeverGuessed) {
  const std::string car = "\xc6\xfb\xb3\xb5";
  images({"汽车/1.png", "b/1.png"});
  put("list.txt", "d/" + car + "/1.png 0\nd/b/1.png 1\n");
  EXPECT_THAT(refusal("list.txt"), HasSubstr("data.encoding"));
  EXPECT_EQ(read("list.txt", {.encoding = "gbk"}), "b/1.png=1 汽车/1.png=0");
  put_archive("d.zip", {{car + "/1.png", "x"}, {"b/1.png", "y"}});
  EXPECT_THAT(refusal("d.zip"), HasSubstr("data.encoding"));
  EXPECT_EQ(read("d.zip", {.encoding = "gbk"}), "x=汽车 y=b");
}

TEST_F(Layouts, AGroupThatFewImagesHaveGetsAWarning) {
  images({"a/patient1.png", "a/x.png", "b/y.png"});
  read("d", {.group = "patient[0-9]"});
  EXPECT_THAT(log, HasSubstr("no group to 2 of 3 images"));
}

/// Draws a layout from the customs above, and remembers what it means.
class RandomLayout {
 public:
  explicit RandomLayout(uint64_t seed) : random_(seed) {
    root_ = pick({"d/", "d/set/", "d/v2/data/"});
    const Strings names = split(pick({"cat,dog", "1,2,10", "bus,train,car", "mask,no mask", "0.5,1.0,2.0"}), ',');
    const Strings splits =
        split(pick({",", "train,val", "Training,Testing", "seg_train,seg_test", "train_set,valid_set"}), ',');
    listed_ = random_.chance(0.6);
    by_names_ = !listed_ && names.size() == 2 && random_.chance(0.4);
    separator_ = pick({",", "\t", ";", "json"});
    header_ = pick({"", "path,label", "image_id,kind"});
    keeps_extension_ = random_.chance(0.6);
    keeps_folder_ = random_.chance(0.5);
    list_inside_ = random_.chance(0.5);
    write_split(splits[0], names, train);
    if (!splits[1].empty()) write_split(splits[1], names, eval);
    if (!splits[0].empty() && random_.chance(0.3)) put(root_ + "to sort/new.png", "unlabelled");
    if (random_.chance(0.3)) put(root_ + "README.txt", "Photos such as 1.png, by me\n");
    if (!splits[0].empty() && random_.chance(0.3)) put(root_ + "cover.png", "cover");
  }

  Strings train;
  Strings eval;

 private:
  std::string pick(const Strings& options) { return options[random_.below(std::ssize(options))]; }

  std::string row(const std::string& path, const std::string& label) const {
    if (separator_ == "json") return nlohmann::json{{"file_name", path}, {"label", label}}.dump() + "\n";
    return path + separator_ + label + "\n";
  }

  /// Returns its path below the split's folder, without the extension.
  std::string write_image(const std::string& folder, const std::string& label, int64_t number) {
    std::string stem = fmt::format("{}{}{}", label, by_names_ ? "_" : "/", number);
    if (listed_) stem = keeps_extension_ ? fmt::format("cam{}_{}", number % 2, number) : std::to_string(number);
    put(root_ + folder + stem + ".png", folder + stem);
    if (!listed_ && random_.chance(0.1)) put(root_ + folder + stem + "_mask.png", "mask");
    return stem;
  }

  void write_split(const std::string& name, const Strings& classes, Strings& meant) {
    const std::string folder = name.empty() ? pick({"", "images/"}) : name + "/";
    const Strings titles = split(header_, ',');
    std::string list = header_.empty() || separator_ == "json" ? "" : row(titles[0], titles[1]);
    const bool inside = list_inside_ && !name.empty();
    const std::string before = keeps_folder_ && !inside ? folder : "";
    const std::string after = keeps_extension_ ? ".png" : "";
    int64_t number = 100;  // The splits use the same names.
    for (const std::string& label : classes) {
      for (int64_t left = 2 + random_.below(3); left > 0; --left) {
        const std::string stem = write_image(folder, label, ++number);
        meant.push_back(fmt::format("{}{}={}", folder, stem, label));
        list += row(fmt::format("{}{}{}", before, stem, after), label);
      }
    }
    std::ranges::sort(meant);
    const std::string stem = inside ? folder + "metadata" : name;
    if (listed_) put(root_ + (stem.empty() ? "labels" : stem) + (separator_ == "json" ? ".jsonl" : ".csv"), list);
  }

  Random random_;
  std::string root_;
  std::string separator_;
  std::string header_;
  bool listed_ = false;
  bool by_names_ = false;
  bool keeps_extension_ = false;
  bool keeps_folder_ = false;
  bool list_inside_ = false;
};

TEST_F(Layouts, AnyDrawnLayoutIsReadAsItWasMeantOrRefused) {
  constexpr int kLayouts = 600;
  int refused = 0;
  for (int seed = 0; seed < kLayouts; ++seed) {
    fs::remove_all("d");
    const RandomLayout layout(seed);
    try {
      ASSERT_EQ(parts("d", {}), std::pair(layout.train, layout.eval)) << "seed " << seed;
    } catch (const Error& error) {
      ++refused;
      RecordProperty(fmt::format("refused_{}", seed), error.what());
    }
  }
  EXPECT_LT(refused, kLayouts / 20);
}

}  // namespace
}  // namespace vit::test

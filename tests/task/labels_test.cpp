// From a list's cells to a task and its targets.

#include <fmt/format.h>

#include "dataset/dataset.h"
#include "support/support.h"
#include "task/choice.h"

namespace vit::test {
namespace {

using Labels = std::vector<std::string>;

class TaskLabels : public InTempFolder {
 protected:
  /// `rows` go after the paths.
  static Part part_of(const std::string& header, const Labels& rows, const DataSettings& settings) {
    std::string text = header.empty() ? "" : header + "\n";
    for (size_t i = 0; i < rows.size(); ++i) {
      put(fmt::format("{}.png", i), tinted_png(0, i));
      text += fmt::format("{}.png,{}\n", i, rows[i]);
    }
    put("list.csv", text);
    return Dataset("list.csv", settings, {}, {}).everything();
  }

  Labels learned(const std::string& header, const Labels& rows, const DataSettings& settings = {}) {
    Part part = part_of(header, rows, settings);
    task_ = task_for(part, settings);
    Labels labels;
    for (const Sample& sample : part.samples) labels.push_back(task_->label_of(sample));
    return labels;
  }

  std::string refusal(const std::string& header, const Labels& rows, const DataSettings& settings = {}) {
    return message_of([&] { learned(header, rows, settings); });
  }

  const Task& task() const { return *task_; }

 private:
  std::unique_ptr<Task> task_;
};

TEST_F(TaskLabels, ColumnsOfFlagsAreTagsOnceARowHasNoneOrSeveral) {
  EXPECT_THAT(learned("path,rust,leaf miner", {"1,0", "0,1"}), ElementsAre("rust", "leaf miner"));
  EXPECT_EQ(task().kind(), TaskKind::multiclass);
  EXPECT_THAT(learned("path,rust,leaf miner", {"1,0", "0,0", "TRUE,1.0", ","}),
              ElementsAre("rust", "", "rust;leaf miner"));
  EXPECT_EQ(task().kind(), TaskKind::multilabel);
  EXPECT_THAT(task().classes().names, ElementsAre("rust", "leaf miner"));
  EXPECT_THAT(refusal("path,a,b", {"1,0", "1,1"}, {.task = TaskKind::multiclass}), HasSubstr("list.csv:3"));
  EXPECT_THAT(refusal("path,a,b", {"1,0", "1,"}), HasSubstr("list.csv:3: the column b has ``"));
}

TEST_F(TaskLabels, AZeroFarDownShowsThatBlanksAreNotZeros) {
  Labels rows(60, "1,1");
  rows[3] = ",";
  EXPECT_EQ(learned("path,a,b", rows).size(), 60);
  rows.back() = "1,0";
  EXPECT_EQ(learned("path,a,b", rows).size(), 59);
}

TEST_F(TaskLabels, AMissingValueIsNoTag) {
  const DataSettings tags{.task = TaskKind::multilabel};
  EXPECT_THAT(learned("path,tags", {"rust", "NA", "miner;rust", "nan"}, tags), ElementsAre("rust", "miner;rust"));
  EXPECT_THAT(learned("path,tags", {"EU", "NA", "EU;NA"}, tags), ElementsAre("EU", "NA", "EU;NA"));
}

TEST_F(TaskLabels, ASlipAmongFlagsIsNamed) {
  Labels rows(20, "1,0");
  rows[3] = "0,NaN";
  EXPECT_THAT(refusal("path,a,b", rows), HasSubstr("list.csv:5: the column b has `NaN`"));
}

TEST_F(TaskLabels, ZerosMayBeLeftOutAndFlagsMayShareACell) {
  EXPECT_THAT(learned("path,a,b,c", {"1,,", ",x,", ",,", "1,Yes,"}), ElementsAre("a", "b", "", "a;b"));
  const DataSettings named{.task = TaskKind::multilabel, .class_names = {{"", "x"}, {"", "y"}, {"", "z"}}};
  EXPECT_THAT(learned("path,labels", {"0 1 1", "0 0 0"}, named), ElementsAre("y;z", ""));
  EXPECT_THAT(learned("path,labels", {"[0 1 1]", "[1 0 0]"}, {.task = TaskKind::multilabel}), ElementsAre("1;2", "0"));
}

TEST_F(TaskLabels, JsonTellsListsFromTextsAndNoTagsFromNoLabel) {
  const auto tags_of = [](const Labels& values) {
    std::string text;
    for (size_t i = 0; i < values.size(); ++i) {
      put(fmt::format("{}.png", i), tinted_png(0, i));
      text += fmt::format("{{\"file_name\": \"{}.png\", \"tags\": {}}}\n", i, values[i]);
    }
    put("list.jsonl", text);
    const DataSettings settings{.task = TaskKind::multilabel};
    Part part = Dataset("list.jsonl", settings, {}, {}).everything();
    return std::pair(task_for(part, settings)->classes().names, part.samples.size());
  };
  EXPECT_EQ(tags_of({R"(["sea lion"])", R"(["gull"])", "[]", "null"}),
            std::pair(Labels{"gull", "sea lion"}, size_t{3}));
  EXPECT_EQ(tags_of({R"("cat dog")", R"("cat")", R"("")"}), std::pair(Labels{"cat", "dog"}, size_t{3}));
}

TEST_F(TaskLabels, TheSettingPicksColumnsFromAmongOthers) {
  for (const Labels& names : {Labels{"b", "a"}, Labels{"b, a"}, Labels{"4", "3"}})
    EXPECT_THAT(learned("path,age,a,b", {"31,1,1", "7,0,1"}, {.label_column = names}), ElementsAre("b;a", "b"));
  EXPECT_THAT(learned("path,age,a", {"31,1", "7,0"}, {.task = TaskKind::multilabel, .label_column = {"a"}}),
              ElementsAre("a", ""));
}

TEST_F(TaskLabels, OneColumnOfTagsMayHaveAnyUsualSeparator) {
  for (const auto* both : {"cat dog", "dog;cat", "cat | dog", "\"cat, dog\"", "\"['cat', 'dog']\"", "['cat' 'dog']"}) {
    const Labels rows{"cat", both, "dog", ""};
    EXPECT_THAT(refusal("path,tags", rows), HasSubstr("--task multilabel")) << both;
    EXPECT_THAT(learned("path,tags", rows, {.task = TaskKind::multilabel}), ElementsAre("cat", "cat;dog", "dog", ""));
  }
  EXPECT_THAT(learned("path,tags", {"sea lion", "sea lion;gull"}, {.task = TaskKind::multilabel}),
              ElementsAre("sea lion", "gull;sea lion"));
  Part later = part_of("path,tags", {"sea lion", "gull"}, {.task = TaskKind::multilabel});
  task().assign_targets(later, ListNumbers::automatic);
  EXPECT_THAT(later.samples[0].target, ElementsAre(0, 1));
  later = part_of("path,gull", {"1", "0"}, {.task = TaskKind::multilabel});
  EXPECT_THAT(message_of([&] { task().assign_targets(later, ListNumbers::automatic); }),
              HasSubstr("no column for sea lion"));
}

TEST_F(TaskLabels, ClassesOfSeveralWordsAreNotTakenForTags) {
  const Labels fruit{"none",        "red plum",   "green plum",   "yellow plum",  "red apple",
                     "green apple", "red pepper", "green pepper", "yellow apple", "yellow pepper"};
  EXPECT_EQ(learned("path,label", fruit), fruit);
  EXPECT_EQ(learned("path,label", {"hot dog", "dog", "cat"}).size(), 3);
  EXPECT_EQ(learned("path,label", {"cat", "dog", "cat dog"}, {.task = TaskKind::multiclass})[2], "cat dog");
}

TEST_F(TaskLabels, MeasurementsAskForTheTaskAndGradesDoNot) {
  Labels ages;
  Labels grades;
  for (int i = 0; i < 30; ++i) {
    ages.push_back(std::to_string(20 + i));
    grades.push_back(std::to_string(i % 5));
  }
  EXPECT_THAT(refusal("path,age", ages), HasSubstr("--task regression"));
  EXPECT_EQ(learned("path,grade", grades), grades);
  EXPECT_EQ(task().kind(), TaskKind::multiclass);
  EXPECT_EQ(learned("path,age", ages, {.task = TaskKind::regression}), ages);
  EXPECT_THAT(task().classes().names, ElementsAre("age"));
  EXPECT_DOUBLE_EQ(task().classes().centre, 34.5);
  EXPECT_THAT(refusal("path,age", {"3", "12 kg"}, {.task = TaskKind::regression}), HasSubstr("`12 kg`, for "));
  for (const auto* cell : {"4.9%", "\"4,9\""}) {
    EXPECT_THAT(refusal("path,rust", {cell, "12", "7"}), HasSubstr("--task regression"));
    EXPECT_THAT(learned("path,rust", {cell, "12"}, {.task = TaskKind::regression}), ElementsAre("4.9", "12"));
  }
  EXPECT_THAT(refusal("path,price", {"\"1,200\"", "900"}, {.task = TaskKind::regression}), HasSubstr("`1,200`"));
  EXPECT_THAT(learned("path,age", {"3", "NaN", "4e1", ""}, {.task = TaskKind::regression}), ElementsAre("3", "4e1"));
}

}  // namespace
}  // namespace vit::test

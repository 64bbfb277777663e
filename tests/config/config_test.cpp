#include "config/config.h"

#include <fmt/format.h>

#include "support/support.h"

namespace vit::test {
namespace {

class Configs : public InTempFolder {
 protected:
  static Settings read(const std::string& text) {
    put("my.yaml", text);
    Config config;
    config.load("my.yaml");
    config.validate();
    return config.settings;
  }
  static std::string refusal(const std::string& text) {
    return message_of<UsageError>([&] { read(text); });
  }
};

TEST_F(Configs, ReadsYamlAsPeopleTypeIt) {
  const Settings settings = read(
      "\xef\xbb\xbftrain:\r\n  lr: 1e-4\r\n  optimizer: Adam\r\n  time_limit: 1h30m\r\n  balance_classes: "
      "Yes\r\ndata:\r\n  path: ~/x\r\naugment:\r\n");
  EXPECT_EQ(settings.train.lr, 1e-4);
  EXPECT_EQ(settings.train.optimizer, OptimizerKind::adam);
  EXPECT_EQ(settings.train.time_limit.value, 5400);
  EXPECT_TRUE(settings.train.balance_classes);
  EXPECT_EQ(settings.data.path, std::string(std::getenv("HOME")) + "/x");
}

TEST_F(Configs, MistakesComeWithTheirLine) {
  EXPECT_EQ(refusal("train:\n  epochs: 2\n  bach_size: 4\n"),
            "my.yaml:3: unknown key `train.bach_size`; the nearest is `train.batch_size`");
  EXPECT_THAT(refusal("model:\n  lr: 1\n"), HasSubstr("the nearest is `train.lr`"));
  EXPECT_THAT(refusal("train:\n  lr: fast\n"), HasSubstr("my.yaml:2: train.lr: expected a number"));
  EXPECT_THAT(refusal("train:\n  lr: 1\n  lr: 2\n"), HasSubstr("my.yaml:3: train.lr is given twice"));
  EXPECT_THAT(refusal("model:\n  image_size: 100\n"), HasSubstr("my.yaml:2: model.image_size is 100"));
  EXPECT_THAT(refusal(""), HasSubstr("expected sections"));
  EXPECT_THAT(refusal("train:\n\tlr: 1\n"), HasSubstr("not tabs"));
  EXPECT_THAT(refusal("train: [\n"), HasSubstr("not valid YAML"));
}

TEST_F(Configs, ExtendsRecipesAndFiles) {
  put("sub/base.yaml", "extends: car_moto_truck.yaml\ntrain: {epochs: 3}\n");
  const Settings settings = read("extends: sub/base.yaml\nmodel: {depth: 2}\n");
  EXPECT_EQ(std::tuple(settings.model.depth, *settings.train.epochs, settings.model.embed_dim), std::tuple(2, 3, 256));
  put("sub/base.yaml", "extends: my.yaml\n");
  EXPECT_THAT(refusal("extends: sub/base.yaml\n"), HasSubstr("circle"));
}

TEST_F(Configs, APlainConfigAddsNothing) {
  const Settings settings = read("model: {depth: 2}\n");
  EXPECT_TRUE(settings.augment == AugmentSettings{});
  EXPECT_FALSE(settings.adapt.enabled);
  EXPECT_EQ(settings.train.schedule, ScheduleKind::constant);
  EXPECT_EQ(settings.model.pretrained, "");
}

TEST_F(Configs, WhatIsWrittenReadsBackTheSame) {
  for (const auto& [name, text] : bundled_recipes()) {
    Config config;
    config.load(name);
    config.assign("data.class_names={1: 'null', 2: 'a: b', 3: '007'}");
    config.assign("data.group=[0-9]+_");
    EXPECT_EQ(to_json(read(to_yaml(config.settings))), to_json(config.settings)) << name;
  }
}

TEST(Docs, TheReferenceListsEverySettingAsDeclared) {
  const std::string page = read_file(source_file("docs/configs.md"));
  Settings settings;
  std::string missing;
  for (const Field& field : fields_of(settings)) {
    const Json value = field.get();
    std::string shown = value.is_string() ? value.get<std::string>() : value.dump();
    if (!shown.empty()) shown = fmt::format("`{}`", shown);
    const std::string row = fmt::format("| `{}` | {} | {} |\n", field.key, shown, field.help);
    if (!page.contains(row)) missing += row;
  }
  EXPECT_TRUE(missing.empty()) << "docs/configs.md lacks these rows:\n" << missing;
}

}  // namespace
}  // namespace vit::test

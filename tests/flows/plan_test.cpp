#include "flows/plan.h"

#include "config/config.h"
#include "flows/time_limit.h"
#include "support/support.h"

namespace vit::test {
namespace {

/// default.yaml on a model of DINOv2-S's shape.
Settings default_recipe(const std::vector<std::string>& overrides = {}) {
  Settings settings = read_config({"default.yaml", overrides}).settings;
  settings.model = {.image_size = 224, .patch_size = 14, .embed_dim = 384, .num_heads = 6};
  plan_views(settings, 2);
  return settings;
}

Situation with_images(int64_t count, int64_t classes, double seconds_per_image = 0) {
  return {
      .train_images = count, .outputs = classes, .machine = {.precision = Precision::bf16}, .seconds_per_image = [=] {
        return seconds_per_image;
      }};
}

TEST(Plans, WithNoFlagsOnlyAGpuFineTunes) {
  Situation situation = with_images(1000, 5);
  EXPECT_EQ(plan_training(default_recipe(), situation).fine_tune, FineTune::never);
  situation.machine = {.gpu = 0, .gpu_room = int64_t{1} << 34};
  EXPECT_EQ(plan_training(default_recipe(), situation).fine_tune, FineTune::where_it_can_gain);
}

TEST(Plans, WithASmallBudgetSmallClassesTuneOneBlockAndLargeOnesMore) {
  const Settings settings = default_recipe({"adapt.passes=5", "adapt.patch_share=0.25"});
  const Plan few = plan_training(settings, with_images(1000, 50));
  EXPECT_EQ(*few.settings.adapt.blocks, 1);
  Situation with_evaluation = with_images(1000, 50);
  with_evaluation.eval_images += 100;
  EXPECT_GT(plan_training(settings, with_evaluation).closing_cost - few.closing_cost, 1000)
      << "scoring runs all the blocks, and a step only one";
  EXPECT_EQ(few.fine_tune, FineTune::where_it_can_gain);
  EXPECT_EQ(std::tuple(few.reuse.blocks, few.reuse.patches_in_view, few.first_trained_layer), std::tuple(11, 64, 12));
  const Plan many = plan_training(settings, with_images(1000, 5));
  EXPECT_GT(*many.settings.adapt.blocks, 1);
  EXPECT_GE(many.epochs, 3.5);
}

TEST(Plans, GivenEpochsDecideWhetherToFineTune) {
  const Plan asked = plan_training(default_recipe({"train.epochs=3"}), with_images(1000, 50));
  EXPECT_EQ(std::pair(asked.fine_tune, asked.steps(10)), std::pair(FineTune::always, int64_t{30}));
  EXPECT_EQ(plan_training(default_recipe({"train.epochs=0"}), with_images(1000, 50)).fine_tune, FineTune::never);
}

TEST(Plans, ATimeLimitBuysWhatTheMeasuredSpeedAllows) {
  const Settings limited = default_recipe({"train.time_limit=100"});
  const Situation slow = with_images(1000, 50, 0.18);
  EXPECT_DOUBLE_EQ(plan_train_share(limited, slow), 0.5);
  EXPECT_EQ(plan_training(limited, slow).fine_tune, FineTune::never);
  const Situation fast = with_images(1000, 50, 0.001);
  EXPECT_EQ(plan_train_share(limited, fast), 1);
  EXPECT_EQ(*plan_training(limited, fast).settings.adapt.blocks, 12);
}

class InputPlans : public InTempFolder {
 protected:
  /// For 1,000 or so pictures of one side, in ten classes.
  static InputPlan plan_for(int64_t side, size_t images = 1000, const std::vector<std::string>& overrides = {},
                            double seconds_per_patch = 0) {
    put("photo.png", png_of(noise_image(side, side, 1)));
    Settings settings = default_recipe(overrides);
    settings.model.image_size = kAuto;
    return plan_input(settings, std::vector(images, Sample{{"photo.png"}}), 10, 37, [=] { return seconds_per_patch; });
  }
};

TEST_F(InputPlans, ThumbnailsAreLookedAtWithAsManyPatchesAsPhotos) {
  EXPECT_THAT(plan_for(400).sizes, ElementsAre(112, 154, 224, 308));
  EXPECT_THAT(plan_for(32).sizes, ElementsAre(112, 154, 224));
  EXPECT_EQ(*plan_for(32).settings.adapt.survey_size, 154);
}

TEST_F(InputPlans, AFewImagesGetTheFinestSizeWithNoTrial) { EXPECT_THAT(plan_for(400, 50).sizes, ElementsAre(308)); }

TEST_F(InputPlans, AFasterMachineAffordsMorePixelsInTheSameTime) {
  const InputPlan slow = plan_for(400, 1000, {"train.time_limit=60"}, 1e-3);
  const InputPlan fast = plan_for(400, 1000, {"train.time_limit=60"}, 1e-6);
  EXPECT_EQ(std::pair(*slow.settings.adapt.survey_size, slow.sizes.back()), std::pair(Size(112), Size(224)));
  EXPECT_EQ(std::pair(*fast.settings.adapt.survey_size, fast.sizes.back()), std::pair(Size(154), Size(308)));
}

TEST(TimeLimits, TheStepsFollowThePaceAndLeaveTimeToEvaluate) {
  StepCount steps(1000, 100, 8);
  steps.measure(1, 10);  // The start and the first step are slow.
  EXPECT_EQ(steps.measure(11, 20), 11 + 98 - 20 - 8);
  EXPECT_EQ(steps.measure(21, 200), 21);
  EXPECT_EQ(StepCount(50, 100, 8).measure(1, 1), 50);
}

TEST(TimeLimits, AResumedRunKeepsItsSteps) {
  StepCount before(1000, 100, 0);
  before.set_total(300);
  Json saved;
  before.save(saved, 20, 5);
  StepCount after(1000, 100, 0);
  after.restore(saved);
  EXPECT_EQ(after.total(), 300);
  EXPECT_FALSE(after.follows_the_clock());
}

}  // namespace
}  // namespace vit::test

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
  return settings;
}

Situation with_images(int64_t count, int64_t classes, double seconds_per_image = 0) {
  return {
      .train_images = count, .outputs = classes, .machine = {.precision = Precision::bf16}, .seconds_per_image = [=] {
        return seconds_per_image;
      }};
}

TEST(Plans, SmallClassesTuneOneBlockAndLargeOnesMore) {
  const Plan few = plan_training(default_recipe(), with_images(1000, 50));
  EXPECT_EQ(*few.settings.adapt.blocks, 1);
  EXPECT_EQ(few.fine_tune, FineTune::where_it_can_gain);
  EXPECT_EQ(std::tuple(few.reuse.blocks, few.reuse.patches_in_view, few.first_trained_layer), std::tuple(11, 64, 12));
  const Plan many = plan_training(default_recipe(), with_images(1000, 5));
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
  const Plan slow = plan_training(limited, with_images(1000, 50, 0.18));
  EXPECT_DOUBLE_EQ(slow.train_share, 0.5);
  EXPECT_EQ(slow.fine_tune, FineTune::never);
  const Plan fast = plan_training(limited, with_images(1000, 50, 0.001));
  EXPECT_EQ(std::pair(fast.train_share, *fast.settings.adapt.blocks), std::pair(1.0, int64_t{12}));
}

using InputPlans = InTempFolder;

TEST_F(InputPlans, AFasterMachineAffordsMorePixelsInTheSameTime) {
  put("photo.png", png_of(noise_image(400, 300, 1)));
  const std::vector<Sample> samples(1000, Sample{{"photo.png"}});
  Settings settings = default_recipe({"train.time_limit=60"});
  settings.model.image_size = kAuto;
  const auto side_at = [&](double seconds_per_patch) {
    return *plan_input(settings, samples, 37, [=] { return seconds_per_patch; }).model.image_size;
  };
  EXPECT_EQ(side_at(1e-3), 16 * 14);
  EXPECT_EQ(side_at(1e-6), 22 * 14);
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

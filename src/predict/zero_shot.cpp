#include "predict/zero_shot.h"

#include "base/error.h"
#include "base/text.h"
#include "model/forward.h"
#include "predict/tokenizer.h"
#include "runtime/kernel_backend.h"
#include "runtime/network.h"
#include "weights/positions.h"

namespace vit {
namespace {

/// [tokens, width], with the last one first.
kernels::Buffer embedded(const std::vector<int>& tokens, const TextTower& tower) {
  const kernels::Buffer rows = zeros(std::ssize(tokens), tower.settings.embed_dim);
  for (int64_t i = 0; i < rows.rows; ++i) {
    if (tokens[i] < 0 || tokens[i] >= tower.vocabulary.size(0)) fail("the model's tokenizer does not fit its weights");
    std::ranges::transform(tower.vocabulary.row(tokens[i]), tower.positions.row(i), rows.row((i + 1) % rows.rows),
                           std::plus());
  }
  return rows;
}

/// [names, features], of unit length. It runs in fp32, since the logits' scale of about 100 magnifies any rounding.
Array features_of_names(const std::vector<std::string>& names, const TextTower& tower, const Tokenizer& tokenizer,
                        const Context& context) {
  const int64_t width = required(tower.weights, "head.weight", 2).size(0);
  const Network network({tower.settings, {}, width}, tower.weights, Precision::fp32);
  const Architecture& model = network.architecture();
  std::vector<float> features(names.size() * width);
  StageProgress progress(context, "Reading the names", std::ssize(names));
  // Each name has one thread, so that its features do not depend on the others.
  parallel_for(std::ssize(names), [&](int64_t i) {
    const ThreadLimit alone(1);
    const auto tokens = tokenizer.tokens_of(fmt::format("this is a photo of {}.", names[i]), model.layout().tokens());
    KernelBackend backend(network.weights());
    const Forward forward(model, backend);
    const auto last = forward.blocks({embedded(tokens, tower), model.layout()}, 0, model.depth());
    std::copy_n(KernelBackend::unit_length(forward.head(forward.pool(last))).row(0), width, &features[i * width]);
    progress.advance(1);
  });
  return {{std::ssize(names), width}, std::move(features)};
}

}  // namespace

std::vector<std::string> distinct_names(const std::vector<std::string>& names) {
  std::vector<std::string> tidied;
  std::set<std::string> seen;
  for (const std::string& name : names) {
    if (tidied.emplace_back(canonical_name(name)).empty())
      fail<UsageError>("--classes has an empty name; put no space after a comma");
    if (!seen.insert(unicode_lowercase(tidied.back())).second) fail<UsageError>("--classes has `{}` twice", name);
  }
  if (names.size() < 2) fail<UsageError>("--classes needs at least two names to choose between, as in cat,dog");
  return tidied;
}

void add_head_from_names(Checkpoint& model, const ModelFile& file, const std::vector<std::string>& names,
                         const Context& context) {
  const std::optional<TextTower> tower = file.read_text_tower();
  if (!tower) {
    fail<UsageError>("{} cannot guess from names: that takes an image-text model, such as the default {}",
                     file.path().string(), DataSettings().guesser);
  }
  if (model.task() == TaskKind::regression) fail<UsageError>("names give classes or tags, not a number");
  const Tokenizer tokenizer(fs::absolute(file.path()).parent_path());
  model.weights["head.weight"] = features_of_names(names, *tower, tokenizer, context) * tower->logit_scale;
  model.weights["head.bias"] = Array::full({std::ssize(names)}, static_cast<float>(tower->logit_bias));
  model.classes = {names};
  model.config.set("model.unit_features", true, "--classes");
}

}  // namespace vit

#pragma once

#include <condition_variable>
#include <deque>
#include <future>
#include <span>
#include <thread>

#include "vit/classifier.h"

namespace vit::serve {

using Model = std::shared_ptr<const Classifier>;

struct Result {
  Prediction prediction;
  Explanation explanation;  ///< If it was asked for.
};

/// Shares the cores out among the pictures that wait: a lone one gets them all, and under load each core takes its own.
class Workers {
 public:
  explicit Workers(int cores);

  /// Waits for the results. Throws Refusal if too many pictures are waiting already.
  std::vector<Result> run(const Model& model, std::span<const std::string_view> pictures, int top_k, bool explains);

  size_t waiting() const;

 private:
  struct Job {
    Model model;
    std::string_view picture;
    int top_k = 1;
    bool explains = false;
    std::promise<Result> result;
  };

  struct Shift {
    std::vector<Job> jobs;  ///< For one model.
    int cores = 0;
  };

  void work(const std::stop_token& stop, int index);
  void call_next();
  Shift take_shift();
  static void carry_out(Shift& shift);

  int cores_;
  mutable std::mutex mutex_;
  std::deque<Job> queue_;
  int free_cores_;
  std::vector<bool> is_busy_;
  std::vector<std::condition_variable_any> called_;
  std::vector<std::jthread> threads_;
};

}  // namespace vit::serve

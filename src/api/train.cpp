#include "vit/train.h"

#include "api/guard.h"
#include "base/ranks.h"
#include "engine/run.h"
#include "report/run_report.h"

namespace vit {

TrainResult train(const TrainOptions& options) {
  RunReport report(options.command);
  const Events events{options.on_progress, [&](const RunRecord& record) { report.update(record); },
                      options.should_stop};
  try {
    TrainResult result = guarded([&] { return run_training(options, events); });
    result.report_seconds = report.seconds();
    return result;
  } catch (const Error&) {
    ranks::mark_failed();
    throw;
  }
}

}  // namespace vit

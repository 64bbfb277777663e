#pragma once

#include "base/context.h"
#include "vit/audit.h"

namespace vit {

Audit run_audit(const AuditOptions& options, const Context& caller);

}  // namespace vit

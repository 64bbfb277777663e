#pragma once

#include "engine/audit.h"

namespace vit {

std::string audit_page(const AuditFindings& findings, const std::string& title);

}  // namespace vit

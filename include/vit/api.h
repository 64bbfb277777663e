#pragma once

/// Marks what libvit exports. Everything else in it is hidden.
#define VIT_API __attribute__((visibility("default")))

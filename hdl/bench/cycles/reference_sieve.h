// What docs/block.md says of the rings, the sieve and the mixer, clock by clock.
#pragma once

#include <array>
#include <bitset>
#include <optional>

#include "registers.h"

namespace ringlock {

using PerRing = std::array<uint32_t, kRings>;
inline constexpr uint32_t kAllRings = (1u << kRings) - 1;
inline constexpr uint32_t kBatchCycles = kSampleCycles * kBatchSamples;
inline constexpr uint32_t kRandomBits = 24;

// Trivium, a step at a time. Bit 1 of each register is its newest.
class ReferenceMixer {
 public:
  uint32_t clock(uint32_t samples) {
    uint32_t random = 0;
    for (uint32_t step = kRandomBits; step-- > 0;) {
      const uint32_t a = bit(a_, 66) ^ bit(a_, 93), b = bit(b_, 69) ^ bit(b_, 84), c = bit(c_, 66) ^ bit(c_, 111);
      random |= (a ^ b ^ c) << step;
      const uint32_t toA = c ^ (bit(c_, 109) & bit(c_, 110)) ^ bit(a_, 69) ^ (samples >> step & 1);
      const uint32_t toB = a ^ (bit(a_, 91) & bit(a_, 92)) ^ bit(b_, 78);
      const uint32_t toC = b ^ (bit(b_, 82) & bit(b_, 83)) ^ bit(c_, 87);
      a_ = a_ << 1 | toA;
      b_ = b_ << 1 | toB;
      c_ = c_ << 1 | toC;
    }
    return random;
  }

 private:
  static uint32_t bit(__uint128_t state, int number) { return uint32_t(state >> (number - 1)) & 1; }

  __uint128_t a_ = 0, b_ = 0, c_ = __uint128_t{7} << 108;
};

// A new one is one that was just reset.
struct ReferenceSieve {
  uint32_t cycle = 0, windows = 0, sampled = 0;
  PerRing running{}, counts{}, runs{}, ones{};
  uint32_t parities = 0, lastSample = 0, repeated = 0, toMix = 0;
  uint32_t frequency = kAllRings, repetition = kAllRings, proportion = kAllRings, locked = kAllRings;
  bool measured = false, enough = false;
  std::array<std::optional<uint32_t>, kKeptSamples> kept{};

  uint32_t passing() const { return kAllRings & ~(frequency | repetition | proportion | locked); }

  void clock(const PerRing& periods, const PerRing& low, const PerRing& high) {
    const uint32_t passed = passing();
    cycle = (cycle + 1) % kBatchCycles;
    toMix = 0;
    if (cycle % kSampleCycles == 0) {
      toMix = enough ? parities & passed : parities;
      takeSample();
    }
    enough = std::bitset<kRings>(passed).count() >= kMinRings;
    frequency = 0;
    for (uint32_t ring = 0; ring < kRings; ++ring) {
      if (counts[ring] < low[ring] || counts[ring] > high[ring]) frequency |= 1u << ring;
    }
    if (measured) {
      ++windows;
      findLocked();
    }
    measured = cycle % kWindowCycles == 0;
    if (measured) {
      counts = running;
      running = {};
    }
    for (uint32_t ring = 0; ring < kRings; ++ring) {
      running[ring] += periods[ring];
      parities ^= (periods[ring] & 1) << ring;
    }
  }

 private:
  void takeSample() {
    kept[sampled++ % kKeptSamples] = parities;
    uint32_t uneven = 0;
    for (uint32_t ring = 0; ring < kRings; ++ring) {
      runs[ring] = (parities ^ lastSample) >> ring & 1 ? 1 : runs[ring] + 1;
      if (runs[ring] >= kRepetitionCutoff) repeated |= 1u << ring;
      ones[ring] += parities >> ring & 1;
      if (ones[ring] >= kProportionCutoff || kBatchSamples - ones[ring] >= kProportionCutoff) uneven |= 1u << ring;
    }
    lastSample = parities;
    parities = 0;
    repetition |= repeated;
    if (cycle != 0) return;
    repetition = repeated;
    proportion = uneven;
    repeated = 0;
    ones = {};
  }

  void findLocked() {
    locked = 0;
    for (uint32_t ring = 0; ring < kRings; ++ring) {
      for (uint32_t other = 0; other < kRings; ++other) {
        if (other != ring && counts[ring] - counts[other] + kLockMargin <= 2 * kLockMargin) locked |= 1u << ring;
      }
    }
  }
};

}  // namespace ringlock

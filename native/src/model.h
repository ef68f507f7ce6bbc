#pragma once

#include <random>

#include "bus.h"

namespace ringlock {

// What the block does, register by register, behind any plain memory. It reports the cycles that the RTL would
// take. Its rings are only numbers, and its order comes from a seeded generator.
class Model {
 public:
  Model(Bus& memory, uint32_t seed);

  // Ends the window and the sample if they are due, and runs the round if the doorbell has rung. Says whether it ran one.
  bool step();
  void takeSample();
  void inject(const RingFaults& faults);

 private:
  struct Slot {
    bool taken;
    bool exclusive;
    uint32_t loss;  // The result and rival of whoever conflicts here, as `TURN` has them.
  };

  void measureWindow();
  void sift();
  uint32_t runRound();
  uint32_t takeTurn(uint32_t first, uint32_t end, uint32_t contender);
  void take(uint32_t first, uint32_t end, uint32_t loss);
  uint32_t entry(uint32_t index);

  Bus& memory_;
  std::mt19937_64 order_;
  std::mt19937_64 noise_;
  std::mt19937_64 coins_;
  RingFaults faults_{};
  Seconds windowEnd_{};
  Seconds sampleEnd_{};
  uint32_t windows_ = 0;
  uint32_t sampled_ = 0;
  uint32_t testAlarms_ = 0;
  uint32_t passing_ = 0;
  uint32_t cycles_ = 0;
  std::array<Slot, kMaxSlots> slots_{};
};

}  // namespace ringlock

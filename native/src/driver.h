#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "bus.h"

namespace ringlock {

// A contest, in the words that app/verifier/device.ts writes.
struct Contest {
  uint32_t contenders;
  uint32_t held;
  std::array<uint32_t, kMaxContenders> lengths;
  std::array<uint32_t, kMaxClaims> claims;  // The held ones, then each contender's.
};

// Its outcome, in the words that app/verifier/device.ts reads.
struct Arbitration {
  static constexpr int32_t kGranted = -1;
  static constexpr int32_t kLostToHold = -2;

  uint32_t cycles;
  uint32_t accesses;  // Polls that found the round still running are not counted: they overlap its cycles.
  uint32_t windows;
  uint32_t passing;
  std::array<uint32_t, kMaxContenders> order;
  std::array<int32_t, kMaxContenders> results;
};

struct Identity {
  uint32_t version;
  uint32_t source;
  uint32_t build;
  uint32_t windowCycles;
  uint32_t sampleCycles;
};

struct Status {
  uint32_t health;
  uint32_t alarms;
  uint32_t fault;
  std::array<uint32_t, kRings> counts;
};

// Every method throws std::runtime_error, with words for the operator, when the block fails it. None
// writes before it has seen that the block is still the one that was opened.
class Driver {
 public:
  // Checks the block's identity, and writes nothing.
  Driver(std::unique_ptr<Bus> bus, Seconds timeout);

  const Identity& identity() const { return identity_; }
  Status status();
  // Whether a round that was given up on is still unanswered.
  bool stalled();

  // Says false if too few rings passed to order the round.
  bool arbitrate(const Contest& contest, Arbitration& arbitration);
  void awaitWindow();
  void setLimits(uint32_t ring, uint32_t low, uint32_t high);
  uint32_t echo(uint32_t pattern);
  // The next `count` raw samples, with none left out. Each has a bit for each ring.
  std::vector<uint8_t> readSamples(uint32_t count);
  void inject(const RingFaults& faults) { bus_->inject(faults); }

 private:
  uint32_t read(uint32_t offset);
  void write(uint32_t offset, uint32_t value);
  template <typename Condition>
  std::optional<uint32_t> poll(uint32_t offset, Seconds limit, Condition done);

  bool keepsSamples() const { return kVersionMinor.of(identity_.version) >= 1; }
  void requireSameBlock();
  void synchronise();
  void load(const Contest& contest);
  uint32_t awaitReply();
  void checkFaults();
  void readTurns(uint32_t contenders, Arbitration& arbitration);

  const std::unique_ptr<Bus> bus_;
  const Seconds timeout_;
  Identity identity_{};
  bool synchronised_ = false;
  bool gaveUp_ = false;
  uint32_t sequence_ = 0;
  uint32_t faults_ = 0;
  uint32_t accesses_ = 0;
};

}  // namespace ringlock

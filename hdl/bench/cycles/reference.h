// What docs/block-registers.md says that every access does.
#pragma once

#include "reference_round.h"

namespace ringlock {

struct Write {
  uint32_t address, data, strobes = 0xf;
};

class Reference {
 public:
  ReferenceSieve sieve;
  uint32_t random = 0, faults = 0, elapsed = 0;

  bool busy() const { return doorbell_ != kReplySequence.of(reply_); }
  uint32_t doorbell() const { return doorbell_; }
  uint32_t remaining() const { return round_ ? round_->remaining() : 0; }

  // What a read gives in this cycle, where that is defined.
  std::optional<uint32_t> peek(uint32_t address) const {
    if (readCause(address) != 0) return 0;
    if (within(address, kRegCount, kRings)) return sieve.counts[(address - kRegCount) / 4];
    if (within(address, kRegSample, kKeptSamples)) return sieve.kept[(address - kRegSample) / 4];
    if (within(address, kRegTurn, kMaxContenders)) {
      return busy() ? std::nullopt : memories_.turns[(address - kRegTurn) / 4];
    }
    return single(address);
  }

  // One rising edge, with the periods that the rings make at it and the accesses that are taken.
  void clock(bool reset, const PerRing& periods, std::optional<Write> write, std::optional<uint32_t> read) {
    const uint32_t writeFault = write ? writeCause(*write) : 0;
    if (read) fault(*read, readCause(*read));
    if (write) fault(write->address, writeFault);
    runRound();
    random = mixer_.clock(sieve.toMix);
    // Periods take three cycles to cross.
    sieve.clock(crossing_[2], low_, high_);
    crossing_ = {periods, crossing_[0], crossing_[1]};
    if (write && writeFault == 0) store(*write);
    if (!reset) return;

    sieve = {};
    mixer_ = {};
    round_.reset();
    memories_.turns = {};
    faults = lastFault_ = scratch_ = request_ = doorbell_ = reply_ = 0;
    low_.fill(1);
    high_.fill(UINT32_MAX);
  }

 private:
  static bool within(uint32_t address, uint32_t base, uint32_t words) { return address - base < 4 * words; }

  std::optional<uint32_t> single(uint32_t address) const {
    switch (address) {
      case kRegId: return kIdentity;
      case kRegVersion: return kVersionMajor.with(kMajorVersion) | kVersionMinor.with(kMinorVersion);
      case kRegSource: return kSourceFabric;
      case kRegBuild: return 0;
      case kRegWindowCycles: return kWindowCycles;
      case kRegScratch: return scratch_;
      case kRegFault: return kFaultCount.with(faults) | lastFault_;
      case kRegSampleCycles: return kSampleCycles;
      case kRegDoorbell: return doorbell_;
      case kRegReply: return reply_;
      case kRegHealth: return kHealthPassing.with(sieve.passing()) | kHealthWindows.with(sieve.windows);
      case kRegAlarms:
        return kAlarmsFrequency.with(sieve.frequency) | kAlarmsRepetition.with(sieve.repetition) |
               kAlarmsProportion.with(sieve.proportion) | kAlarmsLocked.with(sieve.locked);
      case kRegSampled: return sieve.sampled;
      default: return std::nullopt;
    }
  }

  uint32_t readCause(uint32_t address) const {
    if (address % 4 != 0) return kCausePartial;
    const bool known = single(address) || within(address, kRegCount, kRings) ||
                       within(address, kRegTurn, kMaxContenders) || within(address, kRegSample, kKeptSamples);
    return known ? 0 : kCauseNoRegister;
  }

  uint32_t writeCause(const Write& write) const {
    const uint32_t address = write.address;
    if (address % 4 != 0 || write.strobes != 0xf) return kCausePartial;
    if (address == kRegRequest || address == kRegDoorbell || within(address, kRegList, kMaxContenders) ||
        within(address, kRegClaim, kMaxClaims / 2)) {
      return busy() ? kCauseBusy : 0;
    }
    const bool known =
        address == kRegScratch || within(address, kRegLowLimit, kRings) || within(address, kRegHighLimit, kRings);
    return known ? 0 : kCauseNoRegister;
  }

  void fault(uint32_t address, uint32_t cause) {
    if (cause == 0) return;
    ++faults;
    lastFault_ = kFaultAddress.with(address) | kFaultCause.with(cause);
  }

  void store(const Write& write) {
    const auto [address, data, strobes] = write;
    if (address == kRegScratch) scratch_ = data;
    if (address == kRegRequest) request_ = data;
    if (address == kRegDoorbell) doorbell_ = kDoorbellSequence.of(data);
    if (within(address, kRegLowLimit, kRings)) low_[(address - kRegLowLimit) / 4] = data;
    if (within(address, kRegHighLimit, kRings)) high_[(address - kRegHighLimit) / 4] = data;
    if (within(address, kRegList, kMaxContenders)) memories_.lists[(address - kRegList) / 4] = data;
    if (within(address, kRegClaim, kMaxClaims / 2)) {
      memories_.claims[(address - kRegClaim) / 2] = kClaimEven.of(data);
      memories_.claims[(address - kRegClaim) / 2 + 1] = kClaimOdd.of(data);
    }
  }

  void runRound() {
    elapsed = busy() ? elapsed + 1 : 0;
    if (!busy()) return;
    if (!round_) {
      round_.emplace(memories_, request_, sieve.enough);
    } else if (const auto outcome = round_->clock(random)) {
      reply_ = kReplySequence.with(doorbell_) | kReplyOutcome.with(*outcome) | kReplyCycles.with(elapsed);
      round_.reset();
    }
  }

  ReferenceMixer mixer_;
  Memories memories_;
  std::optional<ReferenceRound> round_;
  std::array<PerRing, 3> crossing_{};
  PerRing low_{}, high_{};
  uint32_t lastFault_ = 0, scratch_ = 0, request_ = 0, doorbell_ = 0, reply_ = 0;
};

}  // namespace ringlock

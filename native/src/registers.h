// Generated from hdl/registers.yaml by scripts/generate-registers. Do not edit.
#pragma once

#include "field.h"

namespace ringlock {

inline constexpr uint32_t kSpan = 0x4000;
inline constexpr uint32_t kClockHz = 99999001;
inline constexpr uint32_t kIdentity = 1380729675;
inline constexpr uint32_t kMajorVersion = 1;
inline constexpr uint32_t kMinorVersion = 1;
inline constexpr uint32_t kMaxContenders = 64;
inline constexpr uint32_t kMaxSlots = 1024;
inline constexpr uint32_t kMaxClaims = 4096;
inline constexpr uint32_t kRings = 8;
inline constexpr uint32_t kShortestRing = 15;
inline constexpr uint32_t kFastestStagePs = 70;
inline constexpr uint32_t kMinRings = 4;
inline constexpr uint32_t kWindowCycles = 33554432;
inline constexpr uint32_t kSampleCycles = 524288;
inline constexpr uint32_t kBatchSamples = 1024;
inline constexpr uint32_t kKeptSamples = 256;
inline constexpr uint32_t kRepetitionCutoff = 161;
inline constexpr uint32_t kProportionCutoff = 938;
inline constexpr uint32_t kLockMargin = 2;
inline constexpr uint32_t kSourceFabric = 1;
inline constexpr uint32_t kSourceRtl = 2;
inline constexpr uint32_t kSourceModel = 3;
inline constexpr uint32_t kOutcomeOrdered = 0;
inline constexpr uint32_t kOutcomeTooFewRings = 1;
inline constexpr uint32_t kOutcomeBadRequest = 2;
inline constexpr uint32_t kResultGranted = 0;
inline constexpr uint32_t kResultLostToHold = 1;
inline constexpr uint32_t kResultLostToRival = 2;
inline constexpr uint32_t kCauseNoRegister = 1;
inline constexpr uint32_t kCausePartial = 2;
inline constexpr uint32_t kCauseBusy = 3;

inline constexpr uint32_t kRegId = 0x0000;

inline constexpr uint32_t kRegVersion = 0x0004;
inline constexpr Field kVersionMinor{0, 16};
inline constexpr Field kVersionMajor{16, 16};

inline constexpr uint32_t kRegSource = 0x0008;

inline constexpr uint32_t kRegBuild = 0x000c;

inline constexpr uint32_t kRegWindowCycles = 0x0010;

inline constexpr uint32_t kRegScratch = 0x0014;

inline constexpr uint32_t kRegFault = 0x0018;
inline constexpr Field kFaultAddress{0, 14};
inline constexpr Field kFaultCause{14, 2};
inline constexpr Field kFaultCount{16, 16};

inline constexpr uint32_t kRegSampleCycles = 0x001c;

inline constexpr uint32_t kRegRequest = 0x0020;
inline constexpr Field kRequestClaims{0, 13};
inline constexpr Field kRequestHeld{13, 11};
inline constexpr Field kRequestContenders{24, 7};

inline constexpr uint32_t kRegDoorbell = 0x0024;
inline constexpr Field kDoorbellSequence{0, 8};

inline constexpr uint32_t kRegReply = 0x0028;
inline constexpr Field kReplySequence{0, 8};
inline constexpr Field kReplyOutcome{8, 2};
inline constexpr Field kReplyCycles{10, 22};

inline constexpr uint32_t kRegHealth = 0x0030;
inline constexpr Field kHealthPassing{0, 8};
inline constexpr Field kHealthWindows{8, 24};

inline constexpr uint32_t kRegAlarms = 0x0034;
inline constexpr Field kAlarmsFrequency{0, 8};
inline constexpr Field kAlarmsRepetition{8, 8};
inline constexpr Field kAlarmsProportion{16, 8};
inline constexpr Field kAlarmsLocked{24, 8};

inline constexpr uint32_t kRegSampled = 0x0038;

inline constexpr uint32_t kRegCount = 0x0100;

inline constexpr uint32_t kRegLowLimit = 0x0120;

inline constexpr uint32_t kRegHighLimit = 0x0140;

inline constexpr uint32_t kRegList = 0x0400;
inline constexpr Field kListFirst{0, 13};
inline constexpr Field kListEnd{16, 13};

inline constexpr uint32_t kRegTurn = 0x0800;
inline constexpr Field kTurnContender{0, 6};
inline constexpr Field kTurnRival{8, 6};
inline constexpr Field kTurnResult{16, 2};

inline constexpr uint32_t kRegSample = 0x0c00;
inline constexpr Field kSampleRings{0, 8};

inline constexpr uint32_t kRegClaim = 0x2000;
inline constexpr Field kClaimEven{0, 11};
inline constexpr Field kClaimOdd{16, 11};

}  // namespace ringlock

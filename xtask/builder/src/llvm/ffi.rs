//! The functions of LLVM's C API that we use, taken from the toolchain's own library.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::path::Path;

/// Any of LLVM's opaque references.
pub type Ref = *mut c_void;
type Str = *const c_char;
type Message = *mut c_char;

macro_rules! api {
    ($($name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case)]
        pub struct Api {
            $(pub $name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
        }

        impl Api {
            /// Opens the library for good.
            ///
            /// # Safety
            ///
            /// `path` is an LLVM.
            pub unsafe fn load(path: &Path) -> Result<Self, libloading::Error> {
                // SAFETY: the signatures are those of LLVM's headers, and the library is never closed.
                unsafe {
                    let library = std::mem::ManuallyDrop::new(libloading::Library::new(path)?);
                    Ok(Self { $($name: *library.get(concat!("LLVM", stringify!($name)).as_bytes())?,)* })
                }
            }
        }
    };
}

api! {
    InitializeAMDGPUTargetInfo();
    InitializeAMDGPUTarget();
    InitializeAMDGPUTargetMC();
    InitializeAMDGPUAsmPrinter();
    InitializeAMDGPUAsmParser();
    InitializeNVPTXTargetInfo();
    InitializeNVPTXTarget();
    InitializeNVPTXTargetMC();
    InitializeNVPTXAsmPrinter();
    ParseCommandLineOptions(c_int, *const Str, Str);
    InstallFatalErrorHandler(extern "C" fn(Str));
    DisposeMessage(Message);
    GetErrorMessage(Ref) -> Message;
    DisposeErrorMessage(Message);

    ContextCreate() -> Ref;
    ContextDispose(Ref);
    ContextSetDiscardValueNames(Ref, c_int);
    ContextSetDiagnosticHandler(Ref, extern "C" fn(Ref, Ref), Ref);
    GetDiagInfoDescription(Ref) -> Message;
    GetDiagInfoSeverity(Ref) -> c_int;

    CreateMemoryBufferWithMemoryRange(Str, usize, Str, c_int) -> Ref;
    CreateMemoryBufferWithMemoryRangeCopy(Str, usize, Str) -> Ref;
    GetBufferStart(Ref) -> *const u8;
    GetBufferSize(Ref) -> usize;
    DisposeMemoryBuffer(Ref);

    ParseIRInContext(Ref, Ref, *mut Ref, *mut Message) -> c_int;
    GetBitcodeModuleInContext2(Ref, Ref, *mut Ref) -> c_int;
    WriteBitcodeToMemoryBuffer(Ref) -> Ref;
    PrintModuleToString(Ref) -> Message;
    VerifyModule(Ref, c_int, *mut Message) -> c_int;
    LinkModules2(Ref, Ref) -> c_int;
    CloneModule(Ref) -> Ref;
    DisposeModule(Ref);
    GetDataLayoutStr(Ref) -> Str;
    GetNamedFunctionWithLength(Ref, Str, usize) -> Ref;
    GetFirstFunction(Ref) -> Ref;
    GetNextFunction(Ref) -> Ref;
    GetFirstGlobal(Ref) -> Ref;
    GetNextGlobal(Ref) -> Ref;
    AddGlobalInAddressSpace(Ref, Ref, Str, c_uint) -> Ref;
    DeleteGlobal(Ref);

    GetValueName2(Ref, *mut usize) -> Str;
    SetValueName2(Ref, Str, usize);
    IsDeclaration(Ref) -> c_int;
    GetLinkage(Ref) -> c_int;
    SetLinkage(Ref, c_int);
    GetSection(Ref) -> Str;
    GetInitializer(Ref) -> Ref;
    SetInitializer(Ref, Ref);
    IsGlobalConstant(Ref) -> c_int;
    SetGlobalConstant(Ref, c_int);
    GetAlignment(Ref) -> c_uint;
    SetAlignment(Ref, c_uint);
    GetUnnamedAddress(Ref) -> c_int;
    SetUnnamedAddress(Ref, c_int);
    GetPointerAddressSpace(Ref) -> c_uint;
    GetAsString(Ref, *mut usize) -> Str;
    GetNumOperands(Ref) -> c_int;
    GetOperand(Ref, c_uint) -> Ref;
    GetFirstUse(Ref) -> Ref;
    GetNextUse(Ref) -> Ref;
    GetUser(Ref) -> Ref;
    ConstIntGetZExtValue(Ref) -> u64;
    IsAConstant(Ref) -> Ref;
    GetInstructionOpcode(Ref) -> c_int;
    GetICmpPredicate(Ref) -> c_int;
    ConstInt(Ref, u64, c_int) -> Ref;
    TypeOf(Ref) -> Ref;
    ReplaceAllUsesWith(Ref, Ref);
    IsAUser(Ref) -> Ref;
    IsAFunction(Ref) -> Ref;
    IsAGlobalVariable(Ref) -> Ref;
    IsAConstantInt(Ref) -> Ref;
    IsAConstantDataArray(Ref) -> Ref;
    IsAInstruction(Ref) -> Ref;
    IsACallInst(Ref) -> Ref;
    IsAInlineAsm(Ref) -> Ref;
    GetCalledValue(Ref) -> Ref;
    GetTypeKind(Ref) -> c_int;
    PointerTypeInContext(Ref, c_uint) -> Ref;
    LookupIntrinsicID(Str, usize) -> c_uint;
    GetIntrinsicDeclaration(Ref, c_uint, *const Ref, usize) -> Ref;

    SetOperand(Ref, c_uint, Ref);
    InstructionEraseFromParent(Ref);
    CreateBuilderInContext(Ref) -> Ref;
    PositionBuilderBefore(Ref, Ref);
    BuildAddrSpaceCast(Ref, Ref, Ref, Str) -> Ref;
    GlobalGetValueType(Ref) -> Ref;
    Int8TypeInContext(Ref) -> Ref;
    Int32TypeInContext(Ref) -> Ref;
    BuildGEP2(Ref, Ref, Ref, *const Ref, c_uint, Str) -> Ref;
    BuildLoad2(Ref, Ref, Ref, Str) -> Ref;
    SetVolatile(Ref, c_int);
    GetParam(Ref, c_uint) -> Ref;
    VoidTypeInContext(Ref) -> Ref;
    FunctionType(Ref, *const Ref, c_uint, c_int) -> Ref;
    GetInlineAsm(Ref, Str, usize, Str, usize, c_int, c_int, c_int, c_int) -> Ref;
    BuildCall2(Ref, Ref, Ref, *const Ref, c_uint, Str) -> Ref;
    DisposeBuilder(Ref);

    GetFirstBasicBlock(Ref) -> Ref;
    GetNextBasicBlock(Ref) -> Ref;
    GetFirstInstruction(Ref) -> Ref;
    GetNextInstruction(Ref) -> Ref;
    GetInstructionParent(Ref) -> Ref;
    GetBasicBlockTerminator(Ref) -> Ref;
    GetNumSuccessors(Ref) -> c_uint;
    GetSuccessor(Ref, c_uint) -> Ref;

    GetEnumAttributeKindForName(Str, usize) -> c_uint;
    CreateEnumAttribute(Ref, c_uint, u64) -> Ref;
    AddAttributeAtIndex(Ref, c_uint, Ref);
    RemoveEnumAttributeAtIndex(Ref, c_uint, c_uint);
    AddCallSiteAttribute(Ref, c_uint, Ref);
    RemoveCallSiteEnumAttribute(Ref, c_uint, c_uint);

    GetMDKindIDInContext(Ref, Str, c_uint) -> c_uint;
    MDStringInContext2(Ref, Str, usize) -> Ref;
    MDNodeInContext2(Ref, *const Ref, usize) -> Ref;
    TemporaryMDNode(Ref, *const Ref, usize) -> Ref;
    MetadataReplaceAllUsesWith(Ref, Ref);
    MetadataAsValue(Ref, Ref) -> Ref;
    SetMetadata(Ref, c_uint, Ref);
    GlobalSetMetadata(Ref, c_uint, Ref);

    StripModuleDebugInfo(Ref) -> c_int;
    GetSubprogram(Ref) -> Ref;
    SetSubprogram(Ref, Ref);
    DISubprogramGetLine(Ref) -> c_uint;
    InstructionGetDebugLoc(Ref) -> Ref;
    InstructionSetDebugLoc(Ref, Ref);
    DILocationGetLine(Ref) -> c_uint;
    DILocationGetColumn(Ref) -> c_uint;
    DILocationGetScope(Ref) -> Ref;
    DIScopeGetFile(Ref) -> Ref;
    DIFileGetDirectory(Ref, *mut c_uint) -> Str;
    DIFileGetFilename(Ref, *mut c_uint) -> Str;
    CreateDIBuilder(Ref) -> Ref;
    DIBuilderFinalize(Ref);
    DisposeDIBuilder(Ref);
    DIBuilderCreateFile(Ref, Str, usize, Str, usize) -> Ref;
    DIBuilderCreateCompileUnit(
        Ref, c_int, Ref, Str, usize, c_int, Str, usize, c_uint, Str, usize, c_int, c_uint, c_int, c_int, Str, usize, Str,
        usize
    ) -> Ref;
    DIBuilderCreateSubroutineType(Ref, Ref, *const Ref, c_uint, c_int) -> Ref;
    DIBuilderCreateFunction(Ref, Ref, Str, usize, Str, usize, Ref, c_uint, Ref, c_int, c_int, c_uint, c_int, c_int) -> Ref;
    DIBuilderCreateLexicalBlockFile(Ref, Ref, Ref, c_uint) -> Ref;
    DIBuilderCreateDebugLocation(Ref, c_uint, c_uint, Ref, Ref) -> Ref;

    GetTargetFromTriple(Str, *mut Ref, *mut Message) -> c_int;
    CreateTargetMachine(Ref, Str, Str, Str, c_int, c_int, c_int) -> Ref;
    SetTargetMachineAsmVerbosity(Ref, c_int);
    DisposeTargetMachine(Ref);
    TargetMachineEmitToMemoryBuffer(Ref, Ref, c_int, *mut Message, *mut Ref) -> c_int;
    CreatePassBuilderOptions() -> Ref;
    DisposePassBuilderOptions(Ref);
    RunPasses(Ref, Str, Ref, Ref) -> Ref;
}

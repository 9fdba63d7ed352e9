{-# LANGUAGE CApiFFI #-}

-- | The marks of vestigia.h, for ByteStrings.
module Vestigia (secret, public, eachSecret) where

import Control.Monad (when)
import Data.ByteString (ByteString, packCStringLen)
import Data.ByteString.Unsafe (unsafeUseAsCStringLen)
import Foreign.C.Types (CChar, CInt (..), CSize (..))
import Foreign.Ptr (Ptr)

foreign import capi unsafe "vestigia.h vestigia_secret" markSecret :: Ptr CChar -> CSize -> IO ()
foreign import capi unsafe "vestigia.h vestigia_public" markPublic :: Ptr CChar -> CSize -> IO ()
foreign import capi unsafe "vestigia.h vestigia_next" markNext :: IO CInt

-- | A marked copy. Copying keeps GHC from reusing anything that it computed from the original.
secret, public :: ByteString -> IO ByteString
secret = markedCopy markSecret
public = markedCopy markPublic

markedCopy :: (Ptr CChar -> CSize -> IO ()) -> ByteString -> IO ByteString
markedCopy mark bytes = do
  copy <- unsafeUseAsCStringLen bytes packCStringLen
  unsafeUseAsCStringLen copy $ \(start, size) -> mark start (fromIntegral size)
  pure copy

-- | Runs the action for each secret. The runtime's shutdown stays outside the audited region.
eachSecret :: IO () -> IO ()
eachSecret action = do
  more <- markNext
  when (more /= 0) (action >> eachSecret action)

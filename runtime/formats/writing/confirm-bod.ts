import { randomUUID } from 'node:crypto';

type Headers = { fromLogicalId: string; messageId: string };

const escaped = (text: string): string => text.replace(/[<>&]/g, (character) => `&#${character.charCodeAt(0)};`);

/** ION's report on a document that it cannot deliver. It holds the headers, and nothing of the document. */
export function confirmBod(headers: Headers, code: string, description: string): string {
  return `<?xml version="1.0" encoding="UTF-8"?>
<ConfirmBOD xmlns="http://schema.infor.com/InforOAGIS/2" releaseID="9.2">
  <ApplicationArea>
    <Sender><LogicalID>${escaped(headers.fromLogicalId)}</LogicalID></Sender>
    <CreationDateTime>${new Date().toISOString()}</CreationDateTime>
    <BODID>${randomUUID()}</BODID>
  </ApplicationArea>
  <DataArea>
    <Confirm>
      <OriginalApplicationArea>
        <Sender><LogicalID>${escaped(headers.fromLogicalId)}</LogicalID></Sender>
        <BODID>${escaped(headers.messageId)}</BODID>
      </OriginalApplicationArea>
    </Confirm>
    <BOD>
      <BODFailureMessage>
        <ErrorProcessMessage>
          <ReasonCode>${code}</ReasonCode>
          <Description>${escaped(description)}</Description>
        </ErrorProcessMessage>
      </BODFailureMessage>
    </BOD>
  </DataArea>
</ConfirmBOD>
`;
}
